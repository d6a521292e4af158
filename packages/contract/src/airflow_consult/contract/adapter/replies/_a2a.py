"""The answer in an A2A task or message, in any version and binding of the protocol."""

from dataclasses import replace
from itertools import groupby
from typing import Any

from airflow_consult.contract._errors import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
)
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._failures import SEE_LOGS, sentence, waiting
from airflow_consult.contract.adapter.replies._json import Object, dig, first, objects, string
from airflow_consult.contract.adapter.replies._stepwise import as_json
from airflow_consult.contract.adapter.replies._text import read_text

_UNDER_WAY = ("submitted", "working", "unknown", "unspecified")
# The protocol has no mark for reasoning or a tool step, so ADK and others put one in a part's metadata.
_STEP_TYPES = ("thinking", "function_call", "function_response", "executable_code", "code_execution_result")
_ENDINGS: dict[str, tuple[type[ManagedAgentError], str, str]] = {
    "input-required": (ManagedAgentRejected, "needs more detail", "Ask again in full, with that detail."),
    "rejected": (ManagedAgentRejected, "declined the request", "Rephrase it, or ask another agent."),
    "failed": (ManagedAgentInvocationError, "failed", SEE_LOGS),
    "canceled": (ManagedAgentInvocationError, "had its task cancelled", SEE_LOGS),
}


def a2a_state(task: Any) -> str:
    """Return a task's state as version 0.3 spells it, such as ``input-required``."""
    state = string(dig(_bare(task), "status", "state")).lower()
    return state.removeprefix("task_state_").replace("_", "-").replace("cancelled", "canceled")


def read_a2a(result: Any) -> Answer | None:
    """Return the answer of a task or a message, or ``None`` while the task is under way.

    A task's history is never an answer, as servers keep notes on progress and reasoning there.
    """
    sent = _bare(result)
    if first(sent, "parts", "content") is not None:
        return _answer([sent], raw=sent)
    state = a2a_state(sent)
    if state in _UNDER_WAY:
        return None
    status_message, artifacts = dig(sent, "status", "message"), objects(dig(sent, "artifacts"))
    if state != "completed":
        raise _ending(state, sent)
    parts = _parts(*artifacts)
    # Beside an answer in an artifact, the status message is chatter such as "Done!".
    only_links = any(map(_link, parts)) and not _said(parts)
    return _answer([status_message, *artifacts] if only_links or not artifacts else artifacts, raw=sent)


def _bare(result: Any) -> Any:
    """Version 1.0 and the HTTP+JSON binding wrap the task or message."""
    wrapped = first(result, "task", "message", "msg")
    return wrapped if isinstance(wrapped, dict) else result


def _ending(state: str, task: Any) -> ManagedAgentError:
    said = question_of(task) if state == "input-required" else _said(_parts(dig(task, "status", "message")))
    if state == "auth-required":
        return waiting(
            f"further authorization ({said})" if said else "further authorization",
            remedy="Grant it where the agent is hosted, or put the credentials in the connection.",
        )
    if state not in _ENDINGS:
        return ManagedAgentInvocationError(
            "The reply is not a task in a known state.",
            remedy="Check that the URL on the agent's card is its A2A endpoint.",
        )
    error_class, what, remedy = _ENDINGS[state]
    return error_class(f"The agent {what}{f': {sentence(said)}' if said else '.'}", remedy=remedy)


def question_of(task: Any) -> str:
    """Return what a task that waits for input asks. A LangGraph server sends its interrupts as data."""
    message = dig(task, "status", "message")
    said = _said(_parts(message))
    interrupts = objects([part.get("data") for part in _parts(message, *objects(dig(task, "artifacts")))])
    asked = [
        string(value) or as_json(value) for each in interrupts if (value := each.get("value")) is not None
    ]
    return " ".join([said, *(question for question in dict.fromkeys(asked) if question not in said)]).strip()


def _answer(holders: list[Any], *, raw: Any) -> Answer:
    parts = _parts(*holders)
    data = _data(parts)
    # Some servers give each streamed chunk an artifact of its own, under one name.
    documents = groupby(holders, lambda holder: dig(holder, "name") or id(holder))
    prose = "\n\n".join(text for _, chunks in documents if (text := _text(_parts(*chunks))).strip())
    # Strands ends its artifact with a newline that the model did not write.
    found = read_text(prose.removesuffix("\n")) if prose else Answer("" if data is None else as_json(data))
    text = "\n\n".join(filter(None, [found.text, *map(_link, parts)]))
    if not text:
        raise ManagedAgentInvocationError(
            "The agent finished with no text, data or link to a file.",
            remedy="Have it put its answer in an artifact, as text or data.",
        )
    return replace(found, text=text, raw=raw, structured=found.structured if data is None else data)


def _parts(*holders: Any) -> list[Object]:
    # In the HTTP+JSON binding of version 0.3, a message has its parts under "content".
    parts = [part for holder in holders for part in objects(first(holder, "parts", "content"))]
    return [part for part in parts if not _is_step(part.get("metadata"))]


def _is_step(metadata: Any) -> bool:
    return isinstance(metadata, dict) and any(
        (key.endswith("thought") and value is True) or (key.endswith("type") and value in _STEP_TYPES)
        for key, value in metadata.items()
    )


def _said(parts: list[Object]) -> str:
    data = _data(parts)
    return _text(parts).strip() or ("" if data is None else as_json(data))


def _text(parts: list[Object]) -> str:
    # A streaming agent's chunks are stored as parts, and may end in mid-word.
    return "".join(string(part.get("text")) for part in parts)


def _data(parts: list[Object]) -> Any:
    values = [_unwrapped(part) for part in parts if part.get("data") is not None]
    return values[0] if len(values) == 1 else values or None


def _unwrapped(part: Object) -> Any:
    data = part["data"]
    # fasta2a puts a typed output under "result", beside the schema of the output itself.
    if dig(part, "metadata", "json_schema") is not None and _holds_only(data, "result"):
        return data["result"]
    # The HTTP+JSON binding of version 0.3 nests the object once more.
    if "kind" not in part and _holds_only(data, "data") and isinstance(data["data"], dict):
        return data["data"]
    return data


def _holds_only(data: Any, key: str) -> bool:
    return isinstance(data, dict) and data.keys() == {key}


def _link(part: Object) -> str:
    return string(part.get("url") or first(part.get("file"), "uri", "fileWithUri")).strip()
