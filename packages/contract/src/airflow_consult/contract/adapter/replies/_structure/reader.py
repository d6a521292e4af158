"""The reader of last resort, for the streams and the runs of any framework."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._body import until_deadline
from airflow_consult.contract.adapter.replies._json import objects
from airflow_consult.contract.adapter.replies._reasoning import data_answer
from airflow_consult.contract.adapter.replies._structure.hidden import plain_data
from airflow_consult.contract.adapter.replies._structure.keys import layout_of
from airflow_consult.contract.adapter.replies._structure.labels import Kind, label_of, role_of
from airflow_consult.contract.adapter.replies._structure.markers import error_in, failure_in, is_tool_step
from airflow_consult.contract.adapter.replies._structure.moulds import Mould
from airflow_consult.contract.adapter.replies._structure.places import Place
from airflow_consult.contract.adapter.replies._structure.progress import OnProgress
from airflow_consult.contract.adapter.replies._structure.records import (
    Tables,
    are_drafts,
    are_unknown_events,
    as_event,
    is_note,
    is_record,
    key_of_pieces,
    key_of_types,
    merged_deltas,
    parsed_from,
    prose_in,
    typed_by,
)
from airflow_consult.contract.adapter.replies._structure.run import Run
from airflow_consult.contract.adapter.replies._structure.signs import opens_stream, shows_run
from airflow_consult.contract.adapter.replies._structure.turns import Channel, Form
from airflow_consult.contract.adapter.replies._structure.walk import walk

_STRINGS = Channel(Form.BARE)


class StructuralReader:
    """Finds the last turn or the closing result, and drops whatever came before a tool step.

    :param text_at: A key that is known to hold the model's text, whatever else a frame has.
    """

    def __init__(self, on_progress: OnProgress | None = None, *, text_at: str | None = None) -> None:
        self.run = Run(on_progress)
        self.mould: Mould | None = None
        self.tables = Tables()
        self._text_at = text_at
        self._frames: list[Any] = []
        self._records: list[Any] = []
        # The frames that were neither like a mould nor rows of a table.
        self._examined: list[Any] = []
        self._event_keys: set[tuple[str, ...]] = set()

    def see(self, frame: Any) -> None:
        frame = as_event(frame) if type(frame) is list else frame
        if self.mould and (text := self.mould.text_in(frame)):
            self.see_pieces([frame], [text])
            return
        run, self.mould = self.run, None
        if self.tables.has_row(frame):
            self.see_rows([frame])
            return
        run.frame_number += 1
        self._frames.append(frame)
        self._examined.append(frame)
        if isinstance(frame, str) or (type(frame) in (int, float) and run.turn.texts):
            run.say(str(frame), _STRINGS)
        elif is_record(frame) and not self._has_text(frame) and not self._is_like_an_event(frame):
            self._records.append(frame)
            self.tables.count(frame)
            if run.turn.texts:
                run.turn.overhear(prose_in(frame))
        elif frame is not None:
            self._walk(frame)

    def read(self, frames: Iterable[Any]) -> Answer:
        for frame in until_deadline(frames):
            self.see(frame)
        return self.answer()

    def see_pieces(self, frames: list[Any], texts: list[str]) -> None:
        """Take in frames that only go on with the text of the frame before them."""
        self._frames += frames
        self.run.go_on(texts)

    def see_rows(self, rows: list[Any]) -> None:
        self._frames += rows
        self._records += rows

    def see_only(self, frame: Any, chosen: Any) -> None:
        """Take in a frame of which only ``chosen`` may be the answer, or part of it."""
        if not isinstance(frame, dict):
            return
        layout = layout_of(frame)
        label = max(label_of(frame, layout), role_of(frame, layout))
        if is_tool_step(frame, layout) or any(frame[key] for key in layout.tool_calls):
            self.run.call_tool()
        elif chosen is not None and label.kind < Kind.NOTE:
            is_closing = label.kind is Kind.CLOSING
            self.see({"type": "final", "result": chosen} if is_closing else chosen)

    def check_markers(self) -> None:
        """Raise if the run failed, waits or was cut off."""
        # Amid a model's events, a record that marks a failure is one more event.
        is_of_a_model = self.run.turn.is_typed
        for record in until_deadline(objects(self._records)):
            self.run.fail(failure_in(record, layout_of(record)) if is_of_a_model else error_in(record))
        self.run.check_finished()

    def answer(self) -> Answer:
        run = self.run
        if key := key_of_types(self._records):
            return StructuralReader().read(typed_by(key, frame) for frame in self._frames)
        if not self._text_at and (key := key_of_pieces(self._records)):
            return self._read_pieces(text_at=key)
        if data := merged_deltas(self._frames):
            return plain_data(data)
        has_no_text = not run.turn.texts and run.result is None
        if (has_no_text or run.turn.is_list_of_results()) and (rows := self._rows()):
            return plain_data(rows[-1] if len(rows) == 1 or are_drafts(rows) else rows)
        self.check_markers()
        if (answer := run.answer()) is None:
            if run.used_tool and not run.turn.texts and not self._records:
                raise failures.unanswered_call() if run.awaits_tool else failures.ended_on_tool()
            raise failures.unreadable(self._records or self._frames)
        if self._records and (parsed := parsed_from(answer.text, self._records[-1])):
            return parsed.of_run(answer.usage)
        if self._records and answer.structured is None and not run.used_tool:
            return replace(answer, structured=data_answer(self._records).structured)
        return answer

    def _walk(self, frame: Any) -> None:
        run = self.run
        turn, count = run.turn, len(run.turn.texts)
        walk(run, frame, Place())
        if isinstance(frame, dict) and layout_of(frame).choices:
            self._event_keys.add(tuple(frame))
        if run.turn is turn and len(turn.texts) == count + 1 and turn.channel and run.is_mid_turn:
            self.mould = Mould.of(frame, turn.channel, turn.texts[-1])

    def _is_like_an_event(self, record: Any) -> bool:
        """Tell a later chunk of a model's choices, as only the first may have a role."""
        return isinstance(record, dict) and tuple(record) in self._event_keys

    def _has_text(self, record: Any) -> bool:
        """Tell a frame with a field that we do not know from a record, by what came before it."""
        if not isinstance(record, dict):
            return False
        keys = (self._text_at, *(layout_of(record).result if self.run.turn.texts else ()))
        return any(isinstance(record.get(key), str) for key in keys)

    def _read_pieces(self, text_at: str) -> Answer:
        layout = layout_of({text_at: None})
        if not (layout.text or layout.result):
            raise failures.unreadable(self._records)
        return StructuralReader(text_at=text_at).read(self._frames)

    def _rows(self) -> list[Any]:
        """Return the stream as a list of data, unless it has the signs of a run."""
        events = [frame for frame in until_deadline(self._examined) if shows_run(frame)]
        if not self._records and (events or any(map(opens_stream, self._frames[:1]))):
            return []
        for frame in until_deadline(self._examined):
            if failure := error_in(frame):
                raise failure
        if are_unknown_events(self._examined):
            return []
        if events and (self.run.used_tool or not all(map(is_note, events))):
            return []
        notes = {id(frame) for frame in until_deadline(self._examined) if is_note(frame)}
        return [frame for frame in self._frames if id(frame) not in notes]
