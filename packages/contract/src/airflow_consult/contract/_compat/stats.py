"""Airflow's ``Stats``, which is in ``airflow.stats`` until 3.1 and in the task SDK afterwards."""

import importlib
from functools import cache
from typing import Any


@cache
def stats_module() -> Any:
    try:
        return importlib.import_module("airflow.sdk.observability.stats")
    except ImportError:
        return importlib.import_module("airflow.stats")
