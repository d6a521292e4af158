"""The ``airflow-consult`` command."""

from airflow_consult.devkit.cli._commands import main

__all__ = ["main"]
