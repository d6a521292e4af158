"""Workarounds for Airflow and Apache's providers."""
