"""For authors of toolsets, operators and other code that consults any client on a Dag author's behalf."""

from airflow_consult.contract._call import Call
from airflow_consult.contract._checks import (
    check_count,
    check_seconds,
    check_text,
    error_classes,
    is_template,
)
from airflow_consult.contract._client import (
    DEFAULT_TIMEOUT,
    check_client,
    check_options,
    describe,
    identify,
    ref_of,
    rendered,
    start_call,
)
from airflow_consult.contract._hook_copy import connection_id, unshared, unused_copy
from airflow_consult.contract._metrics import count, record_duration
from airflow_consult.contract._scope import Aborted, Scope, current_scope
from airflow_consult.contract._secrets import Secrets, known_secrets, masked

__all__ = [
    "DEFAULT_TIMEOUT",
    "Aborted",
    "Call",
    "Scope",
    "Secrets",
    "check_client",
    "check_count",
    "check_options",
    "check_seconds",
    "check_text",
    "connection_id",
    "count",
    "current_scope",
    "describe",
    "error_classes",
    "identify",
    "is_template",
    "known_secrets",
    "masked",
    "record_duration",
    "ref_of",
    "rendered",
    "start_call",
    "unshared",
    "unused_copy",
]
