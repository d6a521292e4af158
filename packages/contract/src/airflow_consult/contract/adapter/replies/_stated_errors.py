"""Telling an error that is sent as a value from data that only mentions one."""

from typing import Any

from airflow_consult.contract._errors import ManagedAgentError
from airflow_consult.contract.adapter.replies._envelopes import ANSWER_KEYS, BOOKKEEPING
from airflow_consult.contract.adapter.replies._failures import reported
from airflow_consult.contract.adapter.replies._json import Object, first, string

_ERRORS = ("error", "error_message", "errorMessage")
_ERROR_NAMES = ("error_type", "errorType", "error_code", "errorCode")
_STATUSES = ("code", "status_code", "statusCode", "status")
_DETAILS = ("message", "detail", "details", "reason", "body", "content", "data", "text")
_SIGNS = frozenset({*_ERRORS, *_ERROR_NAMES, *_STATUSES, "type", "event", "success"})
_VOCABULARY = _SIGNS.union(
    _DETAILS,
    ANSWER_KEYS,
    BOOKKEEPING,
    ("traceback", "stack", "stack_trace", "stackTrace", "original_type", "retryable", "param", "hint"),
    ("ok", "done", "sequence_number"),
)
# Agent Engine may give a gRPC status by its number.
_GRPC_STATUS = {
    4: "DEADLINE_EXCEEDED",
    8: "RESOURCE_EXHAUSTED",
    10: "ABORTED",
    13: "INTERNAL",
    14: "UNAVAILABLE",
}


def error_in(frame: Any) -> ManagedAgentError | None:
    """Return the error that ``frame`` is. An object that also has fields of its own is data."""
    if not isinstance(frame, dict) or _SIGNS.isdisjoint(frame) or not states_failure(frame):
        return None
    if any(key not in _VOCABULARY and value is not None for key, value in frame.items()):
        return None
    return stated_error(frame)


def states_failure(frame: Object) -> bool:
    """Tell whether ``frame`` says that something failed, be it the agent or what it was asked about."""
    for key in _SIGNS.intersection(frame):
        value = frame[key]
        if key in _ERRORS:
            failed = value is True or (value and isinstance(value, str | dict | list))
        elif key in _ERROR_NAMES:
            failed = value
        elif (word := string(value).lower()) == "error":
            failed = True
        else:
            failed = (
                (key == "status" and word in ("failed", "failure"))
                or (key == "success" and value is False)
                or (key in _STATUSES and type(value) is int and 400 <= value < 600)
            ) and first(frame, *_DETAILS) is not None
        if failed:
            return True
    return False


def stated_error(frame: Object) -> ManagedAgentError:
    said = (frame.get(key) for key in (*_ERRORS, *_DETAILS, *ANSWER_KEYS))
    detail = next((each for each in said if each and isinstance(each, str | dict)), None)
    codes = _codes(frame)
    if isinstance(detail, dict):
        codes += _codes(detail)
        if "message" in detail:
            codes.append(detail.get("error"))
        detail = first(detail, *_DETAILS, *_ERRORS)
    return reported(detail, *(code for code in codes if code not in ("error", "failed", "failure")))


def _codes(error: Object) -> list[Any]:
    number = error.get("errorCode")
    status = _GRPC_STATUS.get(number) if isinstance(number, int) else None
    return [status, *(error.get(key) for key in (*_ERROR_NAMES, *_STATUSES, "type"))]
