"""Foundry's errors, in a status or inside a response, and the bucket of each."""

import contextlib
from typing import Any

import httpx2

from airflow_consult.contract import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentTransientError,
)
from airflow_consult.contract.adapter import Exchange
from airflow_consult.contract.adapter.http import error_body, judge
from airflow_consult.contract.adapter.replies import parse_json

SEE_LOGS = "Look for the cause in the agent's own logs."
REPHRASE = "Rephrase the request."

_REJECTIONS = {
    "content_filter": REPHRASE,
    "invalid_prompt": REPHRASE,
    "content_size_exceeded": "Shorten the request.",
}
_PASSING = ("server_error", "rate_limit_exceeded")


def judge_status(response: httpx2.Response, call: Exchange[Any]) -> None:
    """Raise for a status other than success."""
    if response.status_code == httpx2.codes.FAILED_DEPENDENCY:
        call.asked_to_wait(response.headers.get("Retry-After"))
        raise ManagedAgentTransientError(
            f"The agent's container is not ready (424): {error_body(response)}",
            remedy="Try again; if it keeps happening, check that the container starts.",
        )
    if response.status_code != httpx2.codes.BAD_REQUEST:
        judge(response, call)
        return
    body, parsed = error_body(response), None
    with contextlib.suppress(ManagedAgentError):
        parsed = parse_json(body)
    match parsed:
        case {"error": {"code": str(code)} as error} if code in _REJECTIONS:
            raise reported(error)
    judge(response, call, body=body)


def reported(error: Any) -> ManagedAgentError:
    """Return the error that Foundry's ``{"code": ..., "message": ...}`` stands for."""
    fields = error if isinstance(error, dict) else {"message": error}
    code, message = str(fields.get("code") or "no code"), fields.get("message")
    detail = f"({code}): {str(message).strip().removesuffix('.')}." if message else f"({code})."
    if code in _REJECTIONS:
        return ManagedAgentRejected(f"The request was declined {detail}", remedy=_REJECTIONS[code])
    if code in _PASSING:
        return ManagedAgentTransientError(
            f"The agent failed {detail}",
            remedy="Try again; if it keeps happening, look in the agent's own logs.",
        )
    return ManagedAgentInvocationError(f"The agent failed {detail}", remedy=SEE_LOGS)
