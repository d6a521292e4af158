"""Telling an error that is sent as a value from data that only mentions one."""

from typing import Any

from airflow_consult.contract._errors import ManagedAgentError
from airflow_consult.contract.adapter.replies._envelopes import ANSWER_KEYS, BOOKKEEPING
from airflow_consult.contract.adapter.replies._failures import reported
from airflow_consult.contract.adapter.replies._shapes import Object, first, string

_ERRORS = ("error", "errors", "error_message", "errorMessage", "exception")
_CODES = ("error_type", "errorType", "error_code", "errorCode", "code", "status_code", "statusCode")
_DETAILS = ("message", "detail", "details", "reason", "body", "content", "data", "text")
_VERDICTS = ("status", "type", "event", "success", "ok")
_SIGNS = frozenset({*_ERRORS, *_CODES, *_VERDICTS})
_VOCABULARY = _SIGNS.union(
    _DETAILS,
    ANSWER_KEYS,
    BOOKKEEPING,
    {"traceback", "stack", "stack_trace", "stackTrace", "retryable", "param"},
)


def complaint(frame: Any) -> ManagedAgentError | None:
    """Return the error that ``frame`` states. An object that also has fields of its own is data."""
    if not isinstance(frame, dict) or _SIGNS.isdisjoint(frame) or not _states_failure(frame):
        return None
    if any(key not in _VOCABULARY and value is not None for key, value in frame.items()):
        return None
    said = [frame.get(key) for key in (*_ERRORS, *_DETAILS, *ANSWER_KEYS)]
    detail = next((each for each in said if each and isinstance(each, str | dict | list)), None)
    if isinstance(detail, list):
        detail = detail[0]
    codes = [frame.get(key) for key in _CODES]
    if type(frame.get("status")) is int:
        codes.append(frame["status"])
    if isinstance(detail, dict):
        codes += [detail.get(key) for key in (*_CODES, "status", "type", "error")]
        detail = first(detail, *_DETAILS, *_ERRORS)
    return reported(detail, *codes)


def _states_failure(frame: Object) -> bool:
    error = first(frame, *_ERRORS)
    if error is True or (error and isinstance(error, str | dict | list)):
        return True
    if first(frame, "error_type", "errorType", "error_code", "errorCode"):
        return True
    verdict = string(first(frame, "status", "type", "event")).lower()
    if verdict == "error":
        return True
    # Alone, these could be the answer to a question about something else that failed.
    status = first(frame, "code", "status_code", "statusCode", "status")
    return first(frame, *_DETAILS) is not None and (
        verdict in ("failed", "failure")
        or first(frame, "success", "ok") is False
        or (type(status) is int and 400 <= status < 600)
    )
