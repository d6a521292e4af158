"""Stands between a DbApiHook and its driver, to keep its statements read-only, bounded and cancellable."""
