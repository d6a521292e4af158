"""Finding the final answer in a response of the Responses protocol."""

import json
from dataclasses import replace
from typing import Any

from airflow_consult.azure._failures import REPHRASE, failure_of
from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentRejected, ManagedAgentUsage
from airflow_consult.contract.adapter.replies import Answer, dig, objects, read_text

Item = dict[str, Any]

_SEE_LOGS = "Look for the cause in the agent's own logs."
_TOOL_SUFFIXES = ("_call", "_output")


def is_running(response: Any) -> bool:
    return dig(response, "status") in ("queued", "in_progress")


def read_response(response: Any) -> Answer:
    """Return the answer of a response that is over, or raise the error that it amounts to."""
    match response:
        case {"error": error} if error:
            raise failure_of(error)
        case {"status": "completed", "output": list(output)}:
            return replace(_answer(objects(output)), raw=response, usage=_usage(response))
        case {"status": "incomplete", "incomplete_details": {"reason": "content_filter"}}:
            raise ManagedAgentRejected(
                "A content filter stopped the answer (content_filter).", remedy=REPHRASE
            )
        case {"status": "incomplete", "incomplete_details": {"reason": str(reason)}}:
            raise ManagedAgentInvocationError(
                f"The answer is incomplete ({reason}).",
                remedy="Ask for less, or raise that limit in the agent.",
            )
        case {"status": str(status)} if status != "completed":
            raise ManagedAgentInvocationError(f"The response is {status}, not completed.", remedy=_SEE_LOGS)
    raise ManagedAgentInvocationError(
        "The reply is not a response of the Responses protocol.",
        remedy="Check the project endpoint, and the protocol that the agent speaks.",
    )


def _answer(items: list[Item]) -> Answer:
    _check_nothing_is_pending(items)
    closing = _after_the_last_tool(items)
    text = _final_text(items, closing)
    match [item.get("output") for item in closing if item.get("type") == "structured_outputs"]:
        case [*_, data] if data is not None:
            return Answer(text or json.dumps(data, ensure_ascii=False), structured=data)
    return read_text(text)


def _final_text(items: list[Item], closing: list[Item]) -> str:
    if not (messages := [item for item in _messages(items) if item.get("phase") == "final_answer"]):
        messages = [item for item in _messages(closing) if item.get("phase") != "commentary"]
    return "\n\n".join(text for text in map(_text, messages) if text.strip())


def _check_nothing_is_pending(items: list[Item]) -> None:
    decided = [item.get("approval_request_id") for item in items if item.get("approval_request_id")]
    for item in items:
        match item:
            case {"type": "mcp_approval_request"} if item.get("id") not in decided:
                raise ManagedAgentInvocationError(
                    f"The agent is waiting for approval to call {item.get('name')!r}, and has not answered.",
                    remedy="Consult an agent whose tools need no approval.",
                )
            case {"type": "oauth_consent_request"}:
                raise ManagedAgentInvocationError(
                    "The agent is waiting for a user's OAuth consent, and has not answered.",
                    remedy="Give its tools credentials that need no user.",
                )
    match [item for item in items if item.get("type") != "reasoning"]:
        case [*_, {"type": "function_call"} as call]:
            raise ManagedAgentInvocationError(
                f"The agent is waiting for its caller to run the function {call.get('name')!r}.",
                remedy="Consult an agent that runs its own tools.",
            )


def _after_the_last_tool(items: list[Item]) -> list[Item]:
    for position in reversed(range(len(items))):
        if str(items[position].get("type")).endswith(_TOOL_SUFFIXES):
            return items[position + 1 :]
    return items


def _messages(items: list[Item]) -> list[Item]:
    return [
        item
        for item in items
        if item.get("type") in ("message", "output_message") and item.get("role") in ("assistant", None)
    ]


def _text(message: Item) -> str:
    if message.get("status") == "incomplete":
        raise ManagedAgentInvocationError("The agent's last message is incomplete.", remedy=_SEE_LOGS)
    pieces = []
    for part in objects(message.get("content")):
        match part:
            case {"type": "output_text", "text": str(text)}:
                pieces.append(text)
            case {"type": "refusal"}:
                raise ManagedAgentRejected(f"The agent refused: {part.get('refusal')}", remedy=REPHRASE)
    return "".join(pieces)


def _usage(response: Item) -> ManagedAgentUsage | None:
    counts = {
        name: count
        for name in ("input_tokens", "output_tokens")
        if type(count := dig(response, "usage", name)) is int and count >= 0
    }
    return ManagedAgentUsage(**counts) if counts else None
