"""Ours, Apache's and the floor, measured in turn in one run. docs/benchmarks.md gives the method."""
