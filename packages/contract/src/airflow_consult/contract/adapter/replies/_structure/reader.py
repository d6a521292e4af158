"""The reader of last resort, for the streams and the runs of any framework."""

from dataclasses import replace
from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._body import until_deadline
from airflow_consult.contract.adapter.replies._json import Object, objects, string
from airflow_consult.contract.adapter.replies._reasoning import data_answer
from airflow_consult.contract.adapter.replies._structure.envelopes import envelope_of, fields_of_substance
from airflow_consult.contract.adapter.replies._structure.keys import layout_of
from airflow_consult.contract.adapter.replies._structure.labels import (
    UNLABELLED,
    Kind,
    label_of,
    role_of,
    status_of,
)
from airflow_consult.contract.adapter.replies._structure.markers import error_in, is_tool_step
from airflow_consult.contract.adapter.replies._structure.progress import OnProgress
from airflow_consult.contract.adapter.replies._structure.run import Run
from airflow_consult.contract.adapter.replies._structure.signs import (
    body_keys,
    hides_run,
    own_fields,
    shows_run,
)
from airflow_consult.contract.adapter.replies._structure.turns import Channel, Form, has_open_joints
from airflow_consult.contract.adapter.replies._structure.walk import Place, is_text_block, walk

_STRINGS = Channel(Form.BARE)
_TOP = Place()
_PEOPLE = ("user", "human")


class StructuralReader:
    """Finds the last turn or the closing result, and drops whatever came before a tool step."""

    def __init__(self, on_progress: OnProgress | None = None, *, text_at: str | None = None) -> None:
        """:param text_at: A key that is known to hold the model's text, whatever else a frame has."""
        self.run = Run(on_progress)
        self._text_at = text_at
        self._frames: list[Any] = []
        self._records: list[Any] = []
        self._last_piece: _Piece | None = None

    @staticmethod
    def is_content(value: list[Any]) -> bool:
        """Tell a message's blocks without the message. Bare texts could as well be a list of results."""
        return all(
            is_text_block(block)
            and all(isinstance(block[key], list | dict) for key in layout_of(block).unknown)
            for block in value
        )

    @staticmethod
    def is_unfinished(envelope: Object) -> bool:
        """Tell an envelope whose text may be no more than a step, as it also says how far the run got."""
        layout = layout_of(envelope)
        return bool(layout.stop or layout.done or layout.partial or layout.tool_calls or layout.meta) and any(
            isinstance(envelope[key], str) for key in body_keys(layout)
        )

    @staticmethod
    def is_opening(frame: Any) -> bool:
        """Tell a frame that only a longer stream would open with."""
        label = label_of(frame, layout_of(frame)) if isinstance(frame, dict) else UNLABELLED
        return label.is_known and label.kind in (Kind.OPENING, Kind.PROMPT) and label.name not in _PEOPLE

    def anew(self) -> "StructuralReader":
        """Return a reader that has seen nothing, with the same listener."""
        return StructuralReader(self.run.progress.listener if self.run.progress else None)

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
        for record in self._records:
            self.run.fail(error_in(record))
        self.run.check_finished()

    def see(self, frame: Any) -> None:
        run = self.run
        run.frame_number += 1
        self._frames.append(frame)
        if isinstance(frame, str):
            self._last_piece = None
            if frame:
                run.say(frame, _STRINGS)
            return
        if self._last_piece and (text := self._last_piece.text_in(frame)):
            run.say(text, self._last_piece.channel)
            return
        self._last_piece = None
        if type(frame) in (int, float) and run.turn.texts:
            run.say(str(frame), _STRINGS)
        elif _is_record(frame) and not self._has_text(frame):
            self._records.append(frame)
        elif frame is not None:
            self._walk(frame)

    def answer(self) -> Answer:
        run = self.run
        if not self._text_at and (key := self._key_of_pieces()):
            return self._read_again(text_at=key)
        if not run.turn.texts and run.result is None and (rows := self._rows()):
            return _from_rows(rows)
        if run.turn.is_list_of_results():
            return _from_rows([frame for frame in self._frames if not _is_note(frame)])
        self.check_markers()
        answer = run.answer()
        if answer is None:
            if run.used_tool and not run.turn.texts and not self._records:
                raise failures.ended_on_tool()
            raise failures.unreadable(self._records[-1:] or self._frames[-1:])
        if self._records and (fields := _marked_up_in(answer.text, self._records[-1])):
            envelope = envelope_of(fields)
            return data_answer(fields[envelope.key] if envelope else fields).of_run(answer.usage)
        if self._records and answer.structured is None and not run.used_tool:
            return replace(answer, structured=data_answer(self._records).structured)
        return answer

    def _has_text(self, record: Any) -> bool:
        """Tell a frame with a field that we do not know from a record, by what came before it."""
        if not isinstance(record, dict):
            return False
        keys = (self._text_at, *(layout_of(record).result if self.run.turn.texts else ()))
        return any(isinstance(record.get(key), str) for key in keys)

    def _key_of_pieces(self) -> str | None:
        """Return the key under which seeming records hold pieces of text, as spaces at their joints show."""
        if not (records := objects(self._records[:1])):
            return None
        layout, frames = layout_of(records[0]), objects(self._frames)
        for key in (*layout.text, *layout.result):
            if has_open_joints([frame[key] for frame in frames if isinstance(frame.get(key), str)]):
                return key
        return None

    def _read_again(self, text_at: str) -> Answer:
        reader = StructuralReader(text_at=text_at)
        for frame in until_deadline(self._frames):
            reader.see(frame)
        return reader.answer()

    def _walk(self, frame: Any) -> None:
        run = self.run
        turn, count = run.turn, len(run.turn.texts)
        walk(run, frame, _TOP)
        if run.turn is turn and len(turn.texts) == count + 1 and turn.channel and run.is_mid_turn:
            self._last_piece = _Piece.of(frame, turn.channel, turn.texts[-1])

    def _rows(self) -> list[Any]:
        """Return the records of a stream that has no text and no sign of a run."""
        events = [frame for frame in until_deadline(self._frames) if shows_run(frame)]
        if not self._records and (events or any(map(self.is_opening, self._frames[:1]))):
            return []
        rows = [frame for frame in until_deadline(self._frames) if not _is_note(frame)]
        for frame in until_deadline(self._frames):
            if failure := error_in(frame):
                raise failure
        is_of_run = events and (self.run.used_tool or not all(map(_is_note, events)))
        return [] if is_of_run else rows


class _Piece:
    """A frame that only added text. Most of a stream differs from the frame before in that text alone."""

    def __init__(self, mould: Any, holder: Any, channel: Channel, path: tuple[str | int, ...]) -> None:
        self._mould, self._holder, self.channel, self._path = mould, holder, channel, path

    @classmethod
    def of(cls, frame: Any, channel: Channel, text: str) -> "_Piece | None":
        path, holder = list(channel.path), frame
        try:
            found = _at(frame, channel.path)
            if isinstance(found, list) and len(found) == 1 and isinstance(found[0], dict):
                path += [0, *(key for key in found[0] if found[0][key] is text)][:2]
            if not path or _at(frame, tuple(path)) is not text or (channel.is_result and len(text) > 100):
                return None
        except (LookupError, TypeError):
            return None
        mould = holder = frame.copy()
        for step in path[:-1]:
            holder[step] = holder[step].copy()
            holder = holder[step]
        return cls(mould, holder, channel, tuple(path))

    def text_in(self, frame: Any) -> str | None:
        """Return the text of ``frame`` if it is otherwise the same as this one."""
        try:
            text = _at(frame, self._path)
        except (LookupError, TypeError):
            return None
        self._holder[self._path[-1]] = text
        return text if isinstance(text, str) and frame == self._mould else None


def _at(value: Any, path: tuple[str | int, ...]) -> Any:
    for step in path:
        value = value[step]
    return value


def _marked_up_in(text: str, record: Any) -> Object | None:
    """Return the fields of a closing record if ``text`` is only the markup from which they were parsed."""
    if not text.lstrip().startswith(("<", "[[")) or not isinstance(record, dict):
        return None
    if len(record) == 1 and isinstance(inner := next(iter(record.values())), dict):
        record = inner
    return record if all(f"<{key}>" in text or f"# {key} #" in text for key in record) else None


def _is_record(frame: Any) -> bool:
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
    return bool(own_fields(frame, layout) or layout.id or _holds_data(frame)) and not shows_run(frame)


def _holds_data(frame: Object) -> bool:
    inner = [frame[key] for key in layout_of(frame).wrapper]
    return any(not isinstance(each, str) and _is_record(each) for each in inner)


def _has_known_label(frame: Object) -> bool:
    layout = layout_of(frame)
    return max(label_of(frame, layout), role_of(frame, layout)).kind > Kind.FOREIGN


def _is_note(frame: Any) -> bool:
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


def _from_rows(rows: list[Any]) -> Answer:
    answer = data_answer(rows[0] if len(rows) == 1 else rows)
    if hides_run(rows, answer.text) or _may_be_pieces(rows):
        raise failures.unreadable(rows[-1:])
    return answer


def _may_be_pieces(rows: list[Any]) -> bool:
    """Tell rows that differ only in one text, which has spaces at its joints."""
    if len(sample := objects(rows[:100])) < 2:
        return False
    layout = layout_of(sample[0])
    columns = [[row.get(key) for row in sample] for key in (*layout.unknown, *layout.wrapper)]
    varying = [texts for texts in columns if isinstance(texts[0], str) and texts.count(texts[0]) < len(texts)]
    return len(varying) == 1 and has_open_joints(list(map(string, varying[0])))
