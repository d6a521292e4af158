"""Every Airflow: an Airflow 3 task reaches a Variable through the task SDK, and all else directly."""

import importlib
import sys
from typing import Any


def read_variable(key: str) -> str | None:
    value: str | None = _variable_class().get(key, None)
    return value


def write_variable(key: str, value: str | None, description: str) -> None:
    """Set the Variable or, with ``None``, delete it."""
    if value is None:
        _variable_class().delete(key)
    else:
        _variable_class().set(key, value, description)


def _variable_class() -> Any:
    in_sdk_task = hasattr(sys.modules.get("airflow.sdk.execution_time.task_runner"), "SUPERVISOR_COMMS")
    return importlib.import_module("airflow.sdk" if in_sdk_task else "airflow.models.variable").Variable
