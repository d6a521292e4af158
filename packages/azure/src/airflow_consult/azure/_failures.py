"""Foundry's errors, in a status or inside a response, and the bucket of each."""

import contextlib
from typing import Any

import httpx2

from airflow_consult.contract import (
    ManagedAgentError,
    ManagedAgentRejected,
    ManagedAgentTransientError,
)
from airflow_consult.contract.adapter import Exchange
from airflow_consult.contract.adapter.http import error_body, judge
from airflow_consult.contract.adapter.replies import dig, parse_json, reported, string

_REPHRASE = "Rephrase the request."

_REJECTIONS = {
    "content_filter": _REPHRASE,
    "invalid_prompt": _REPHRASE,
    "content_size_exceeded": "Shorten the request.",
}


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
            raise failure_of(error)
    judge(response, call, body=body)


def failure_of(error: Any) -> ManagedAgentError:
    """Return the error that Foundry's ``{"code": ..., "message": ...}`` stands for."""
    code, message = string(dig(error, "code")), string(dig(error, "message") or error)
    if code in _REJECTIONS:
        return ManagedAgentRejected(
            f"Foundry declined the request ({code}). {message}", remedy=_REJECTIONS[code]
        )
    return reported(message, code)
