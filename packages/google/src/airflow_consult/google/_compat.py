"""What differs between Airflow releases."""

try:
    from airflow.sdk import BaseHook as BaseHook
except ImportError:  # Before Airflow 3.1.
    from airflow.hooks.base import BaseHook as BaseHook  # type: ignore[attr-defined, no-redef]
