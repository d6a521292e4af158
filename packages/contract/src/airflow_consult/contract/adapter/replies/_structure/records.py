"""The agent's own data in a stream, as against the events of its run."""

import re
from collections import Counter
from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._json import Object, objects, plain_name
from airflow_consult.contract.adapter.replies._reasoning import data_answer
from airflow_consult.contract.adapter.replies._structure.envelopes import envelope_of, fields_of_substance
from airflow_consult.contract.adapter.replies._structure.keys import layout_of
from airflow_consult.contract.adapter.replies._structure.labels import Kind, label_of, role_of, status_of
from airflow_consult.contract.adapter.replies._structure.markers import is_tool_step
from airflow_consult.contract.adapter.replies._structure.signs import own_fields, shows_run, sole_field
from airflow_consult.contract.adapter.replies._structure.turns import has_open_joints

_ROWS_OF_A_TABLE = 100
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


def key_of_pieces(records: list[Any]) -> str | None:
    """Return the key under which seeming records hold pieces of one text, as spaces at their joints show."""
    if len(sample := objects(records[:_ROWS_OF_A_TABLE])) < 2:
        return None
    layout = layout_of(sample[0])
    keys = (*layout.text, *layout.result, *layout.unknown, *layout.wrapper)
    columns = {key: [row[key] for row in sample if isinstance(row.get(key), str)] for key in keys}
    varying = [key for key, texts in columns.items() if len(set(texts)) > 1]
    return varying[0] if len(varying) == 1 and has_open_joints(columns[varying[0]]) else None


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
