"""From a stream's bytes to its decoded frames."""

import re
from collections.abc import Iterator
from io import BytesIO
from typing import Any

from airflow_consult.contract._errors import ManagedAgentError
from airflow_consult.contract.adapter.replies._body import Event, read_events
from airflow_consult.contract.adapter.replies._frameworks import framework_of
from airflow_consult.contract.adapter.replies._json import data_in, parse_json
from airflow_consult.contract.adapter.replies._reprs import from_repr

_WRAPPED_LINE = re.compile(r'(?:data|event|id)?:.*\n\Z|data: ?[{"]', re.DOTALL)


def line_frames(body: bytes) -> list[Any]:
    """Decode one JSON value from each line, with or without a ``data:`` before it."""
    return [parse_json(line.removeprefix(b"data:").rstrip()) for line in BytesIO(body) if not line.isspace()]


def event_frames(body: bytes) -> list[Any]:
    frames: list[Any] = []
    for event in _events(body):
        try:
            data = parse_json(event.data)
        except ManagedAgentError:
            if event.data.startswith('{"') and frames and isinstance(frames[-1], dict):
                raise
            if event.data and event.name == "message":
                return _unquoted_frames(body)
            data = event.data
        frames.append(data if event.name == "message" else _named(event, data))
    return frames


def _unquoted_frames(body: bytes) -> list[Any]:
    """Read a stream of bare text, in which ``4411`` and ``"fine"`` are text too."""
    frames = []
    for event in _events(body):
        data = found if isinstance(found := data_in(event.data), dict) else event.data
        frames.append(data if event.name == "message" else _named(event, data))
    return frames


def _events(body: bytes) -> Iterator[Event]:
    # Servers often close straight after this end marker, which leaves nothing in doubt.
    chunks = [body, b"\n\n"] if body[-16:].rstrip().endswith(b"[DONE]") else [body]
    return (event for event in read_events(chunks, max_bytes=len(body) + 2) if event.data != "[DONE]")


def _named(event: Event, data: Any) -> Any:
    """Keep an event's name with its data, unless the data says what it is."""
    if event.name != "error" and isinstance(data, dict) and data.get("type") == event.name:
        return data
    return {"event": event.name, "data": data if isinstance(data, dict | list | str) else event.data}


def unwrapped(frames: list[Any]) -> list[Any]:
    """Undo the second encoding of an agent that yields event lines, JSON text or reprs of its own."""
    texts = [frame for frame in frames if isinstance(frame, str)]
    if not texts:
        return frames
    if len(texts) == len(frames) and all(map(_WRAPPED_LINE.match, texts)):
        lines = (text.rstrip("\r\n") + "\n\n" if text.startswith("data:") else text for text in texts)
        return event_frames("".join(lines).encode(errors="replace"))
    decoded = [_decoded(frame) if isinstance(frame, str) else frame for frame in frames]
    # An object amid pieces of text is part of that text, unless a framework made it.
    if framework_of(decoded) or (len(frames) > 1 and not any(isinstance(frame, str) for frame in decoded)):
        return decoded
    return frames


def _decoded(text: str) -> Any:
    return data_in(text) or from_repr(text) or text
