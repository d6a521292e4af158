"""Reading a stream a frame at a time, with the reader that its frames call for."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._failures import no_answer, too_deep
from airflow_consult.contract.adapter.replies._fields import field_of, narrowed
from airflow_consult.contract.adapter.replies._frames import END, EventFrames
from airflow_consult.contract.adapter.replies._json import data_in
from airflow_consult.contract.adapter.replies._readers import VERBATIM, Reader, reader_named, reader_of
from airflow_consult.contract.adapter.replies._reprs import from_repr
from airflow_consult.contract.adapter.replies._structure.markers import error_in
from airflow_consult.contract.adapter.replies._structure.progress import OnProgress
from airflow_consult.contract.adapter.replies._structure.reader import StructuralReader
from airflow_consult.contract.adapter.replies._structure.signs import shows_run
from airflow_consult.contract.adapter.replies._text import finished
from airflow_consult.contract.adapter.replies._whole import from_field, from_value

_WRAPPED_LINE = re.compile(r'(?:data|event|id)?:.*\n\Z|data: ?[{"]', re.DOTALL)
_SHORTEST_ENCODED = len('{"a":1}')
# Readers recognise a frame by its shape, so asking them about every frame of one shape is wasted time.
_OFFERS_OF_A_SHAPE = 32


class Stream:
    """Gives each frame to the structural reader, until a framework's own reader recognises one."""

    def __init__(
        self, text_key: str | None, reply_format: str | None, on_progress: OnProgress | None = None
    ) -> None:
        self.text_key, self.reply_format = text_key, reply_format
        self.has_listener = on_progress is not None
        self._scope = current_scope()
        self._raw: list[Any] = []
        self._frames: list[Any] = []
        self._structure = StructuralReader(on_progress)
        self._reader: Reader | None = reader_named(reply_format)() if reply_format else None
        self._offers: Counter[tuple[Any, ...]] = Counter()
        self._has_prose = False
        self._is_in_doubt = False
        self._inner_events: defaultdict[int, EventFrames] = defaultdict(EventFrames)

    def see_all(self, frames: Iterable[Any]) -> None:
        self._scope.check()
        try:
            for frame in frames:
                if frame is END:
                    self._structure.see(frame)
                    continue
                self._raw.append(frame)
                if not isinstance(frame, str) or self.reply_format in VERBATIM:
                    self._see(frame)
                elif self._has_prose and len(frame) < _SHORTEST_ENCODED and not self._reader:
                    self._frames.append(frame)
                    self._structure.see(frame)
                else:
                    self._see_string(frame)
        except RecursionError:
            raise too_deep() from None

    def answer(self) -> Answer:
        return finished(self._find, raw=self._raw, verbatim=self.reply_format in VERBATIM)

    def _see_string(self, text: str) -> None:
        """Undo the second encoding of an agent that yields event lines, JSON text or reprs of its own."""
        if not self._has_prose and _WRAPPED_LINE.match(text):
            self._see_event_line(text)
            return
        # Reprs are slow to read, so a framework's reader is left to pick those that it needs.
        is_left = self._reader and not self._is_in_doubt and text.startswith("{'")
        decoded = None if is_left else data_in(text) or from_repr(text)
        if decoded and self._is_event(decoded):
            self._see(decoded)
        elif isinstance(decoded, dict) and not self._has_prose and text.lstrip().startswith('{"'):
            self._is_in_doubt = True
            self._see(decoded)
        else:
            if text.strip() and not self._has_prose:
                self._has_prose = True
                if self._is_in_doubt and not self._reader:
                    self._start_again()
                    return
            self._see(text)

    def _see_event_line(self, text: str, depth: int = 0) -> None:
        line = text.rstrip("\r\n") + "\n\n" if text.startswith("data:") else text
        for frame in self._inner_events[depth].feed(line.encode(errors="replace")):
            if frame is END:
                self._structure.see(frame)
            elif not isinstance(frame, str):
                self._see(frame)
            elif _WRAPPED_LINE.match(frame):
                self._see_event_line(frame, depth + 1)
            else:
                printed = from_repr(frame)
                self._see(printed if printed and self._is_event(printed) else frame)

    def _is_event(self, decoded: Any) -> bool:
        return bool(self._reader or shows_run(decoded) or reader_of(decoded))

    def _start_again(self) -> None:
        """An object amid pieces of text is part of that text."""
        raw, self._raw, self._frames = self._raw, [], []
        self._structure, self._is_in_doubt = self._structure.anew(), False
        self.see_all(raw)

    def _see(self, frame: Any) -> None:
        self._frames.append(frame)
        if self._reader is None or self.has_listener:
            self._structure.see(frame)
        if self._reader:
            self._give(self._reader, frame)
        elif isinstance(frame, dict | list) and (reader := self._reader_of(frame)):
            self._reader = reader()
            for earlier in self._frames:
                self._scope.check()
                self._give(self._reader, earlier)

    def _reader_of(self, frame: Any) -> type[Reader] | None:
        shape = tuple(frame) if isinstance(frame, dict) else (len(frame),)
        if self._offers[shape] >= _OFFERS_OF_A_SHAPE:
            return None
        self._offers[shape] += 1
        return reader_of(frame)

    def _give(self, reader: Reader, frame: Any) -> None:
        # An entrypoint or a platform may add an error of its own to any framework's frames.
        if (
            self.reply_format not in VERBATIM
            and (failure := error_in(frame))
            and not reader.recognises(frame)
        ):
            raise failure
        reader.see(frame)

    def _find(self) -> Answer:
        if not self._frames:
            raise no_answer()
        if self.reply_format and self._reader:
            self._check_format(self._reader)
        elif len(self._raw) == len(self._frames) == 1 and not StructuralReader.is_opening(self._frames[0]):
            return from_value(self._frames[0] if self._inner_events else self._raw[0], self.text_key)
        if self._reader:
            return narrowed(self._reader.answer(), self.text_key)
        if self.text_key and (answer := self._from_keyed_frames(self.text_key)):
            return answer
        return narrowed(self._structure.answer(), self.text_key)

    def _check_format(self, reader: Reader) -> None:
        containers = (frame for frame in self._frames if isinstance(frame, dict | list))
        if self.reply_format not in VERBATIM and not any(map(reader.recognises, containers)):
            raise ManagedAgentInvocationError(
                f"The reply is not in reply_format={self.reply_format!r}.",
                remedy="Check what the agent speaks, or leave reply_format out.",
            )

    def _from_keyed_frames(self, text_key: str) -> Answer | None:
        """Read the stream as if the named field were the only one with text in it."""
        keyed = [frame for frame in self._frames if field_of(frame, text_key) is not None]
        if not keyed:
            return None
        self._structure.check_markers()
        if len(keyed) == 1:
            return from_field(keyed[0], text_key).of_run(self._structure.run.usage())
        reader = StructuralReader()
        for frame in self._frames:
            self._scope.check()
            reader.see_only(frame, field_of(frame, text_key))
        return replace(reader.answer(), usage=self._structure.run.usage())
