"""The agent's own data in a stream, as against the events of its run."""

import re
from collections import Counter
from itertools import chain, pairwise, starmap, takewhile
from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._body import until_deadline
from airflow_consult.contract.adapter.replies._failures import unreadable
from airflow_consult.contract.adapter.replies._json import Object, dig, objects, plain_name
from airflow_consult.contract.adapter.replies._reasoning import data_answer
from airflow_consult.contract.adapter.replies._structure.envelopes import envelope_of, fields_of_substance
from airflow_consult.contract.adapter.replies._structure.keys import layout_of
from airflow_consult.contract.adapter.replies._structure.labels import (
    Kind,
    label_of,
    parse_label,
    role_of,
    status_of,
)
from airflow_consult.contract.adapter.replies._structure.markers import is_tool_step
from airflow_consult.contract.adapter.replies._structure.signs import (
    are_typed_events,
    own_fields,
    shows_run,
    sole_field,
)
from airflow_consult.contract.adapter.replies._structure.turns import has_open_joints
from airflow_consult.contract.adapter.replies._structure.words import vocabulary, words_of

_ROWS_OF_A_TABLE = 100
_KINDS_OF_EVENT = vocabulary("tool llm delta chunk thinking thought reasoning")
_FIELD_MARK = re.compile(r"(?:<|\[\[ ## )(\w+)")


class Tables:
    """Once many records have had the same keys, any more with those keys are rows without a closer look."""

    def __init__(self) -> None:
        self._counts: Counter[tuple[str, ...]] = Counter()
        self._columns: set[tuple[str, ...]] = set()

    def count(self, record: Any) -> None:
        # Events have the same keys whatever their type, so theirs show nothing.
        if isinstance(record, dict) and not (layout := layout_of(record)).label and not layout.wrapper:
            self._counts[keys := tuple(record)] += 1
            if self._counts[keys] == _ROWS_OF_A_TABLE:
                self._columns.add(keys)

    def has_row(self, frame: Any) -> bool:
        return type(frame) is dict and tuple(frame) in self._columns


def is_record(frame: Any) -> bool:
    """Tell the agent's own data from an event."""
    if isinstance(frame, list):
        return not shows_run(frame) and not any(_has_known_label(each) for each in objects(frame[:1]))
    if not isinstance(frame, dict):
        return frame is not None
    layout = layout_of(frame)
    if not (layout.unknown or layout.id or layout.label or layout.role or layout.status or layout.wrapper):
        return False
    if _has_known_label(frame) or any(isinstance(frame[key], str) for key in layout.piece):
        return False
    if is_tool_step(frame, layout):
        return False
    holds_data = any(not isinstance(frame[key], str) and is_record(frame[key]) for key in layout.wrapper)
    return bool(own_fields(frame, layout) or layout.id or holds_data) and not shows_run(frame)


def is_note(frame: Any) -> bool:
    """Tell a frame about the stream itself. One with fields of its own is a row about something else."""
    if not isinstance(frame, dict):
        return frame in (None, "")
    layout = layout_of(frame)
    fields = set(fields_of_substance(frame, layout, lenient=False))
    kind = max(label_of(frame, layout), status_of(frame, layout)).kind
    if kind is Kind.REASONING or (layout.reasoning and fields <= set(layout.reasoning)):
        return True
    if kind > Kind.FOREIGN:
        fields -= {*layout.label, *layout.status, *layout.text}
    return not fields


def prose_in(record: Any) -> str:
    """Return the longest text that ``record`` has in a field of its own, or under its "data"."""
    if not isinstance(record, dict):
        return ""
    inner = (prose_in(record[key]) for key in layout_of(record).wrapper)
    texts = (text for text in (*record.values(), *inner) if isinstance(text, str) and " " in text)
    return max(texts, key=len, default="")


def are_unknown_events(frames: list[Any]) -> bool:
    """Tell frames of several kinds that carry text, of which only some may be the answer, from a table."""
    rows = objects(frames[:_ROWS_OF_A_TABLE])
    layouts = list(map(layout_of, rows))
    if any(layout.piece and not layout.unknown for layout in layouts):
        return True
    if not any(map(prose_in, rows)):
        return False
    kinds = {
        label_of(row, layout).name for row, layout in zip(rows, layouts, strict=True) if not is_note(row)
    }
    if len(kinds) > 1 and not any(layout.unknown or layout.id for layout in layouts):
        return True
    tags = (tag for row in rows for tag in row.values() if isinstance(tag, str) and " " not in tag)
    return any(_KINDS_OF_EVENT.intersection(words_of(tag)) for tag in tags)


def as_event(frame: Any) -> Any:
    """Return a pair such as ``["token", "Hi"]`` as a typed event, and any other frame as it is."""
    match frame:
        case [str() as name, str() | dict() as data] if (label := parse_label(name[:80])).is_known:
            # Rows may open with a word such as "error" or "user" too.
            if label.is_telling or name in ("text", "token", "delta", "chunk", "final"):
                return {"type": name, "data": data}
    return frame


def key_of_types(records: list[Any]) -> str | None:
    """Return the key under which seeming records have the types of a model's events."""
    if not (sample := objects(records[:_ROWS_OF_A_TABLE])) or (layout := layout_of(sample[0])).label:
        return None
    keys = (*layout.unknown, *layout.id)
    return next((key for key in keys if are_typed_events([typed_by(key, row) for row in sample])), None)


def typed_by(key: str, frame: Any) -> Any:
    if not isinstance(frame, dict):
        return frame
    return {"type" if name == key else name: value for name, value in frame.items()}


def key_of_pieces(records: list[Any]) -> str | None:
    """Return the key under which seeming records hold pieces of one text, as spaces at their joints show."""
    if len(sample := objects(records[:_ROWS_OF_A_TABLE])) < 2:
        return None
    layout = layout_of(sample[0])
    keys = (*layout.text, *layout.result, *layout.unknown, *layout.wrapper)
    columns = {key: [row[key] for row in sample if isinstance(row.get(key), str)] for key in keys}
    varying = [key for key, texts in columns.items() if len(set(texts)) > 1]
    return varying[0] if len(varying) == 1 and has_open_joints(columns[varying[0]]) else None


def merged_deltas(frames: list[Any]) -> Object | None:
    """Return the object that ``frames`` send a few fields at a time, if they send nothing else."""
    deltas = list(takewhile(lambda delta: type(delta) is dict, (dig(frame, "delta") for frame in frames)))
    if len(deltas) < len(frames) or not layout_of(dict.fromkeys(chain.from_iterable(deltas))).unknown:
        return None
    pieces: dict[str, list[Any]] = {}
    for frame in until_deadline(frames):
        if shows_run(frame) or fields_of_substance(frame, layout_of(frame), lenient=True) != ["delta"]:
            return None
        # Another version is a new attempt.
        if frame.get("version") == frames[-1].get("version"):
            for key, piece in frame["delta"].items():
                pieces.setdefault(key, []).append(piece)
    return {key: _merged(each) for key, each in pieces.items()}


def _merged(pieces: list[Any]) -> Any:
    if all(isinstance(piece, str) for piece in pieces):
        return "".join(pieces)
    if all(isinstance(piece, list) for piece in pieces):
        return [item for piece in pieces for item in piece]
    if any(piece != pieces[0] for piece in pieces):
        raise unreadable({"delta": pieces})
    return pieces[0]


def are_drafts(rows: list[Any]) -> bool:
    """Tell one object that was sent again each time it grew from the rows of a table."""
    are_objects = isinstance(rows[0], dict) and rows[0] != rows[-1]
    return are_objects and all(starmap(_grew_into, until_deadline(pairwise(rows)))) and _has_gaps(rows)


def _grew_into(earlier: Any, later: Any) -> bool:
    if isinstance(earlier, dict) and isinstance(later, dict):
        return all(key in later and _grew_into(value, later[key]) for key, value in earlier.items())
    if isinstance(earlier, list) and isinstance(later, list):
        return len(earlier) <= len(later) and all(map(_grew_into, earlier, later))
    if isinstance(earlier, str) and isinstance(later, str):
        return later.startswith(earlier)
    return earlier in (None, later)


def _has_gaps(rows: list[Any]) -> bool:
    """A row may open like the one before it by chance, but hardly twice, or with fields left unset."""
    return len(rows) > 2 or len(rows[0]) < len(rows[-1]) or None in rows[0].values()


def parsed_from(text: str, record: Any) -> Answer | None:
    """Return the answer in a closing record, if ``text`` is only the markup from which that was parsed."""
    if not text.lstrip().startswith(("<", "[[")) or not isinstance(record, dict):
        return None
    for key in sole_field(record, layout_of(record)):
        record = record[key] if isinstance(record[key], dict) else record
    if not record or not set(map(plain_name, record)) <= set(map(plain_name, _FIELD_MARK.findall(text))):
        return None
    return data_answer(record[envelope.key] if (envelope := envelope_of(record)) else record)


def _has_known_label(frame: Object) -> bool:
    layout = layout_of(frame)
    return max(label_of(frame, layout), role_of(frame, layout)).kind > Kind.FOREIGN
