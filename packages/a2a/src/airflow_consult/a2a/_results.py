"""Finds the answer in a task or a message, in either version of A2A."""

import json
from dataclasses import replace
from typing import Any

from airflow_consult.a2a._errors import task_error
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import Exchange
from airflow_consult.contract.adapter.replies import Answer, dig, objects, read_text, string

_Part = dict[str, Any]

_UNDER_WAY = ("submitted", "working", "unknown", "unspecified")
_OVER = ("completed", "failed", "canceled", "rejected")
# The protocol has no mark for reasoning or a tool step, so ADK and others put one in a part's metadata.
_STEP_TYPES = ("thinking", "function_call", "function_response", "executable_code", "code_execution_result")


def read_message(message: Any) -> Answer:
    """Return the answer of an agent that replied without a task."""
    return _answer([message], raw=message)


def read_task(task: Any, call: Exchange[Any]) -> Answer | None:
    """Return the task's answer, or ``None`` while it is under way. Its history is never an answer."""
    state = _state(task)
    if state in _UNDER_WAY:
        return None
    call.run_ended = state in _OVER
    status_message = dig(task, "status", "message")
    if state != "completed":
        raise task_error(state, _text(_parts(status_message)) or _as_json(_data(_parts(status_message))))
    # Beside artifacts, the status message is chatter such as "Done!".
    return _answer(objects(task.get("artifacts")) or [status_message], raw=task)


def _state(task: Any) -> str:
    state = string(dig(task, "status", "state")).lower()
    return state.removeprefix("task_state_").replace("_", "-").replace("cancelled", "canceled")


def _answer(holders: list[Any], *, raw: Any) -> Answer:
    groups = [_parts(holder) for holder in holders]
    parts = [part for group in groups for part in group]
    data = _data(parts)
    prose = "\n\n".join(text for text in map(_text, groups) if text.strip())
    found = read_text(prose) if prose else Answer(_as_json(data))
    text = "\n\n".join(filter(None, [found.text, *map(_link, parts)]))
    if not text:
        raise ManagedAgentInvocationError(
            "The agent finished with no text, data or link to a file.",
            remedy="Have it put its answer in an artifact, as text or data.",
        )
    return replace(found, text=text, raw=raw, structured=found.structured if data is None else data)


def _parts(holder: Any) -> list[_Part]:
    return [part for part in objects(dig(holder, "parts")) if not _is_step(part.get("metadata"))]


def _is_step(metadata: Any) -> bool:
    return isinstance(metadata, dict) and any(
        (key.endswith("thought") and value is True) or (key.endswith("type") and value in _STEP_TYPES)
        for key, value in metadata.items()
    )


def _text(parts: list[_Part]) -> str:
    # A streaming agent's chunks are stored as parts, and may end in mid-word.
    return "".join(string(part.get("text")) for part in parts)


def _data(parts: list[_Part]) -> Any:
    values = [_unwrapped(part) for part in parts if part.get("data") is not None]
    return values[0] if len(values) == 1 else values or None


def _unwrapped(part: _Part) -> Any:
    """fasta2a puts a typed output under ``result``, beside the schema of the output itself."""
    data, schema = part["data"], dig(part, "metadata", "json_schema")
    is_wrapped = schema is not None and isinstance(data, dict) and data.keys() == {"result"}
    return data["result"] if is_wrapped else data


def _link(part: _Part) -> str:
    return string(part.get("url") or dig(part, "file", "uri")).strip()


def _as_json(data: Any) -> str:
    return "" if data is None else json.dumps(data, ensure_ascii=False)
