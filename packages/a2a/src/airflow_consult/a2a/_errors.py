"""The bucket and the remedy for each JSON-RPC error, and for each way in which a task gives no answer."""

import json
from typing import Any

from airflow_consult.contract import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentTransientError,
)
from airflow_consult.contract.adapter.replies import dig, string

NOT_DISPATCHED = (-32700, -32600, -32601, -32009)
"""Codes that a server gives before any of the agent's code runs."""
NOTHING_TO_CANCEL = (-32001, -32002)
"""The task is gone, or already over."""

_INTERNAL_ERROR = -32603
_SEE_LOGS = "Look for the cause in the agent's own logs."
_WRONG_VERSION = "Check that the agent's card gives the protocol version that its server speaks."
_REMEDIES = {
    -32601: _WRONG_VERSION,
    -32009: _WRONG_VERSION,
    -32602: "If the request has a session_id, use one that this agent returned.",
    -32001: "The server may have restarted or purged the task; its replicas must share one task store.",
    -32005: "This hook sends text, so consult an agent that takes it.",
    -32008: "Name the extension in an A2A-Extensions extra of the connection.",
}
_ENDINGS: dict[str, tuple[type[ManagedAgentError], str, str]] = {
    "input-required": (ManagedAgentRejected, "needs more detail", "Ask again in full, with that detail."),
    "rejected": (ManagedAgentRejected, "declined the request", "Rephrase it, or ask another agent."),
    "auth-required": (
        ManagedAgentInvocationError,
        "needs further authorization",
        "Grant it where the agent is hosted, or put the credentials in the connection.",
    ),
    "failed": (ManagedAgentInvocationError, "failed", _SEE_LOGS),
    "canceled": (ManagedAgentInvocationError, "had its task cancelled", _SEE_LOGS),
}


def rpc_error(method: str, error: Any) -> ManagedAgentError:
    code = dig(error, "code")
    said = string(dig(error, "message")) or json.dumps(error)
    cause = f"The server answered {method} with error {code}: {_sentence(said)}"
    if code == _INTERNAL_ERROR:
        return ManagedAgentTransientError(cause, remedy=f"Try again. {_SEE_LOGS}")
    remedy = _REMEDIES.get(code if type(code) is int else 0, _SEE_LOGS)
    return ManagedAgentInvocationError(cause, remedy=remedy)


def task_error(state: str, said: str) -> ManagedAgentError:
    """Return the error for a task that stopped in ``state``, with what its status message said."""
    if state not in _ENDINGS:
        return malformed("a task in a known state")
    error_class, what, remedy = _ENDINGS[state]
    return error_class(f"The agent {what}{f': {_sentence(said)}' if said.strip() else '.'}", remedy=remedy)


def malformed(expected: str) -> ManagedAgentError:
    """Return the error for a reply that is JSON, but not A2A."""
    return ManagedAgentInvocationError(
        f"The reply is not {expected}.", remedy="Check that the URL on the agent's card is its A2A endpoint."
    )


def _sentence(text: str) -> str:
    text = text.strip()
    return text if text.endswith((".", "?", "!")) else f"{text}."
