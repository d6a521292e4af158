"""Streams in a form that the agent's author made up: pieces of text, notes on progress and records."""

import re
from functools import lru_cache
from typing import Any, Literal, NamedTuple

from airflow_consult.contract.adapter.replies._envelopes import ANSWER_KEYS, BOOKKEEPING, own_fields
from airflow_consult.contract.adapter.replies._failures import cut_short
from airflow_consult.contract.adapter.replies._frameworks import framework_of
from airflow_consult.contract.adapter.replies._json import Object, dig
from airflow_consult.contract.adapter.replies._stated_errors import stated_error, states_failure

_Kind = Literal["private", "progress", "final", "text", "unknown"]

_KIND_KEYS = ("type", "event", "status", "role")
_KIND_WORDS: dict[_Kind, set[str]] = {
    "private": {"think", "thinking", "thought", "thoughts", "reasoning", "tool", "function"},
    "progress": {
        *("status", "progress", "step", "start", "started", "starting", "working", "processing", "running"),
        *("debug", "log", "trace", "info", "ping", "heartbeat", "keepalive", "metadata", "usage"),
        *("system", "user"),
    },
    "final": {"final", "result", "complete", "completed", "done", "end", "stop", "finish", "finished"},
    "text": {
        *("text", "token", "chunk", "delta", "content", "message", "stream", "streaming", "partial", "data"),
        *("assistant", "ai", "response", "answer", "output", "success", "ok"),
    },
}
_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+")
_PIECE_KEYS = frozenset({"delta", "chunk", "token", "text", "content", "data", "response", "answer"})
_TEXT_KEYS = _PIECE_KEYS.union(ANSWER_KEYS)
_POSITION_KEYS = frozenset({"index", "done", "final", "is_final", "progress", "step", "percent"})
_PRIVATE_KEYS = re.compile(r"thinking|thought|reasoning|tool_?(use|call|result|name)|tool$", re.IGNORECASE)


class Assembled(NamedTuple):
    """What a stream amounts to.

    :param value: The answer, still to be unwrapped.
    :param records: Data that came beside the answer.
    :param bookkeeping: What the frames say about the run.
    """

    value: Any
    records: list[Any]
    bookkeeping: Object


def assemble(frames: list[Any], piece_key: str | None) -> Assembled:
    """Join a stream's pieces of text, unless it closes with the whole answer or holds only records."""
    stream = _Stream(piece_key)
    for frame in frames:
        if isinstance(frame, str):
            stream.pieces.append(frame)
        elif isinstance(frame, dict):
            stream.see(frame)
        elif stream.pieces and type(frame) in (int, float):
            stream.pieces.append(str(frame))
        elif frame is not None:
            stream.records.append(frame)
    pieces, finals, records = stream.pieces, stream.finals, stream.records
    if not pieces and len(finals) != 1:
        rows = stream.rows(frames)
        return Assembled(rows[0] if len(rows) == 1 else rows or None, [], {})

    for record in records:
        if isinstance(record, dict) and (states_failure(record) or record == {"status": "failed"}):
            raise stated_error(record)
    if dig(frames[-1], "done") is False:
        raise cut_short()
    if len(finals) == 1 and (not pieces or isinstance(finals[0], str) or framework_of(finals)):
        return Assembled(finals[0], records, stream.bookkeeping)
    return Assembled("".join(pieces), records + finals, stream.bookkeeping)


class _Stream:
    """The frames so far, sorted by what they are for."""

    def __init__(self, piece_key: str | None) -> None:
        self.piece_key = piece_key
        self.joined_key: str | None = None
        self.pieces: list[str] = []
        self.finals: list[Any] = []
        self.records: list[Any] = []
        self.note_ids: set[int] = set()
        self.bookkeeping: Object = {}

    def see(self, frame: Object) -> None:
        if not BOOKKEEPING.isdisjoint(frame):
            self.bookkeeping |= {key: frame[key] for key in BOOKKEEPING.intersection(frame) if frame[key]}
        kind, fields = _kind_and_fields(frame)
        key = self.piece_key if self.piece_key in fields else fields[0] if len(fields) == 1 else None
        if kind == "private" or all(_PRIVATE_KEYS.match(str(field)) for field in fields):
            self.note_ids.add(id(frame))
        elif kind == "progress":
            # With fields of its own it may be a row about something else, such as a job that is running.
            if _TEXT_KEYS.issuperset(fields):
                self.note_ids.add(id(frame))
        elif key is None or (key != self.piece_key and key not in _TEXT_KEYS):
            self.records.append(frame)
        elif isinstance(frame[key], str) and kind != "final" and self._continues_text(key):
            self.pieces.append(frame[key])
            self.joined_key = key
        elif key in ANSWER_KEYS or kind != "unknown":
            # A closing "message" after text is a remark such as "Done", not the answer again.
            if not (self.pieces and key == "message" and isinstance(frame[key], str)):
                self.finals.append(frame[key])
        else:
            self.records.append(frame)

    def _continues_text(self, key: str) -> bool:
        if key in ("response", "answer"):
            return not self.pieces or key == self.joined_key
        return key == self.piece_key or key in _PIECE_KEYS

    def rows(self, frames: list[Any]) -> list[Any]:
        """Return the frames of a stream without text. A note that is shaped like a record is one too."""
        shapes = {tuple(record) for record in self.records if isinstance(record, dict)}
        return [
            frame
            for frame in frames
            if id(frame) not in self.note_ids
            or (tuple(frame) in shapes and _kind_and_fields(frame)[0] != "private")
        ]


def _kind_and_fields(frame: Object) -> tuple[_Kind, list[str]]:
    """Return what a frame says that it is, and the keys of whatever else it holds."""
    kinds = {key: _kind(frame[key][:40]) for key in _KIND_KEYS if isinstance(frame.get(key), str)}
    known = [kind for kind in kinds.values() if kind != "unknown"]
    fields = [
        key
        for key in own_fields(frame)
        if key not in _POSITION_KEYS
        and kinds.get(key, "unknown") == "unknown"
        and frame[key] not in (None, "")
    ]
    return known[0] if known else "unknown", fields


@lru_cache(maxsize=256)
def _kind(name: str) -> _Kind:
    words = {word.lower() for word in _WORD.findall(name)}
    return next((kind for kind, known in _KIND_WORDS.items() if words & known), "unknown")
