"""Streams in a form that the agent's author made up."""

from typing import Any

from airflow_consult.contract.adapter.replies._envelopes import BOOKKEEPING
from airflow_consult.contract.adapter.replies._shapes import Object, first, string

_PIECE_KEYS = ("delta", "chunk", "token", "text", "content", "data", "text_delta")
_KIND_KEYS = ("type", "event", "status")
_FRAMING = BOOKKEEPING.union(_KIND_KEYS, {"id", "index", "role", "done", "final", "is_final", "progress"})
_ASIDES = frozenset(
    {
        *("thinking", "thought", "reasoning", "system", "debug", "log", "trace", "tool", "function"),
        *("status", "progress", "step", "start", "started", "starting", "working", "processing", "running"),
        *("ping", "heartbeat", "keepalive", "metadata", "usage"),
    }
)
_ENDINGS = frozenset({"final", "result", "complete", "completed", "done", "end", "success"})


def assemble(frames: list[Any], text_key: str | None) -> Any:
    """Return the one value that a custom stream amounts to."""
    pieces: list[str] = []
    others: list[Any] = []
    for frame in frames:
        if isinstance(frame, str):
            pieces.append(frame)
        elif not isinstance(frame, dict) or not _is_aside(frame):
            others.append(frame)
    return "".join(pieces) if pieces else others


def _is_aside(frame: Object) -> bool:
    return string(first(frame, *_KIND_KEYS)).lower().partition("_")[0] in _ASIDES
