"""What a trigger tells its task. Airflow stores and logs an event, so it never holds the answer."""

from collections.abc import Mapping
from typing import Any

from airflow_consult.contract import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentTransientError,
    bucket_of,
)
from airflow_consult.contract._compat.masker import masked
from airflow_consult.operators._deferral.ticket import FORMAT

ANSWERED = {"format": FORMAT, "outcome": "answered"}
LATE = {"format": FORMAT, "outcome": "late"}
"""The deadline passed, and the trigger has cancelled the run."""

_LONGEST_MESSAGE = 2000
_ERRORS: dict[str, type[ManagedAgentError]] = {
    "rejected": ManagedAgentRejected,
    "terminal": ManagedAgentInvocationError,
    "transient": ManagedAgentTransientError,
}


def failed(error: Exception) -> dict[str, Any]:
    """Return the event for a poll that raised ``error``."""
    message = masked(f"{type(error).__name__}: {error}")[:_LONGEST_MESSAGE]
    return {"format": FORMAT, "outcome": "failed", "bucket": bucket_of(error), "message": message}


def error_of(event: Mapping[str, Any]) -> ManagedAgentError:
    """Return an error in the bucket of the one that the trigger met."""
    return _ERRORS[event["bucket"]](f"The triggerer could not wait for the answer. {event['message']}")
