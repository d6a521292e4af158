"""Reads a result into plain, masked data, and stops once there is more than a model may be shown."""

import base64
import codecs
import contextlib
import math
from collections.abc import Awaitable, Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, TypeVar

from pydantic_core import from_json, to_json

from airflow_consult.contract._compat.masker import known_secrets
from airflow_consult.contract._compat.secrets import MASK
from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.toolsets._results.shapes import Content, Items, Wait, simplified, stand_in

T = TypeVar("T")

RECORD_KEYS = 50
"""A mapping up to this size is a record, whose short fields (a status, a page token) outlive a cut."""

_SHORT_TEXT = 1000
_BYTES_PER_CHARACTER = 8  # Allows for UTF-8, and for the indentation that parsing JSON removes.
_DEEPEST = 150


@dataclass
class Part:
    """The start of a value that was not read to its end. Whatever holds a part is one too."""

    start: Any
    total: int | None
    unit: str


class Reader:
    """Reads one result, with ``room`` characters to fill."""

    def __init__(self, room: float, wait: Wait) -> None:
        self._room, self._wait = room, wait
        self._secrets = known_secrets()
        self._scope = current_scope()
        self._enclosing: set[int] = set()
        self.has_masked = False

    def read(self, value: Any, depth: int = 0) -> Any:
        """Return ``value`` as JSON data, or as a :class:`Part`."""
        kind = type(value)
        if kind is str:
            return self._text(value)
        if value is None or kind is bool:
            self._room -= 4
            return value
        if kind is int or kind is float:
            return self._number(value)
        if depth > _DEEPEST or id(value) in self._enclosing:  # As when a child names its parent.
            return self._text(stand_in(value))
        self._enclosing.add(id(value))
        data = self._compound(value, depth)
        self._enclosing.remove(id(value))
        return data

    def _compound(self, value: Any, depth: int) -> Any:
        kind = type(value)
        if kind is list or kind is tuple:
            return self._list(value, len(value), depth + 1)
        if kind is dict or isinstance(value, Mapping):
            return self._mapping(value, depth + 1)
        if kind is Items:
            with contextlib.closing(self._produced(value.items)) as items:
                data = self._list(items, value.total, depth + 1)
            return Part(data, None, "items") if value.has_more and type(data) is list else data
        if kind is Content:
            return self._content(value, depth + 1)
        if isinstance(value, Awaitable):
            value = self._wait(value)
            self._secrets = known_secrets()  # It may have read a connection.
            return self.read(value, depth + 1)
        return self.read(simplified(value, self._wait), depth + 1)

    def _masked(self, text: str, length: int) -> str:
        masked = self._secrets.mask_start(text, length)
        self.has_masked = self.has_masked or masked != text[:length]
        return masked

    def _produced(self, source: Iterable[T]) -> Any:
        """Yield from a source that runs the hook's code, which may be endless or register more secrets."""
        iterator: Iterator[T] = iter(source)
        try:
            for item in iterator:
                self._scope.check()
                self._secrets = known_secrets()
                yield item
        finally:
            for each in (iterator, source):
                if callable(close := getattr(each, "close", None)):
                    close()

    def _number(self, value: float) -> Any:
        text = repr(value)
        if text in ("nan", "inf", "-inf"):
            return self.read(None if math.isnan(value) else text.replace("inf", "Infinity"))
        if self._secrets.mask(text) == MASK:
            return self._text(text)
        self._room -= len(text)
        return value

    def _text(self, text: str) -> Any:
        if len(text) > _SHORT_TEXT and len(text) > self._room:
            return self._part(well_formed(self._masked(text, self._fill())), len(text), "characters")
        if (masked := self._secrets.mask(text)) != text:
            text, self.has_masked = masked, True
        self._room -= len(text) + 2
        return text if text.isascii() else well_formed(text)

    def _list(self, items: Iterable[Any], total: int | None, depth: int) -> Any:
        data: list[Any] = []
        for item in items:
            if self._room < 0:
                return Part(data, total, "items")
            self._room -= 1
            data.append(entry := self.read(item, depth))
            if type(entry) is Part:
                return Part(data, total, "items")
        return data

    def _mapping(self, mapping: Mapping[Any, Any], depth: int) -> Any:
        data: dict[str, Any] = {}
        is_whole, is_record = True, len(mapping) <= RECORD_KEYS
        for key, item in mapping.items():
            if self._room < 0 and not (is_record and self._room > -RECORD_KEYS * _SHORT_TEXT):
                return Part(data, len(mapping), "keys")
            name = self._key(key, depth)
            if name in data:  # Two secrets mask alike, and 1 is written as "1" is.
                name = f"{name} ({len(data) + 1})"
            self._room -= 2
            data[name] = entry = self.read(item, depth)
            is_whole = is_whole and type(entry) is not Part
        return data if is_whole else Part(data, len(mapping), "keys")

    def _key(self, key: Any, depth: int) -> str:
        name = self.read(key, depth)
        if type(name) is str:
            return name
        return "..." if type(name) is Part else to_json(name).decode()

    def _content(self, content: Content, depth: int) -> Any:
        wanted = (max(self._room, _SHORT_TEXT) + self._secrets.margin) * _BYTES_PER_CHARACTER
        data = bytearray()
        with contextlib.closing(self._produced(content.chunks)) as chunks:
            for chunk in chunks:
                data += chunk
                if len(data) > wanted:
                    break
        is_whole = len(data) <= wanted
        try:
            text = codecs.getincrementaldecoder(content.charset)().decode(data, final=is_whole)
        except (UnicodeError, LookupError):
            return self._binary(data, content.total, is_whole)
        if not is_whole:
            text = self._masked(text, len(text) - self._secrets.margin)
        body = text
        if content.is_json:
            with contextlib.suppress(ValueError):  # A server may mislabel its reply.
                body = from_json(text, allow_partial=False if is_whole else "trailing-strings")
        if is_whole:
            return self.read(body, depth)
        if isinstance(body, str):
            return self._part(body[: self._fill()], content.total, "bytes")
        return _open_ended(self.read(body, depth))

    def _binary(self, data: bytearray, total: int | None, is_whole: bool) -> Any:
        text = data.decode(errors="surrogateescape")
        masked = self._masked(text, len(text) - (0 if is_whole else self._secrets.margin))
        encoded = base64.b64encode(masked.encode(errors="surrogateescape")).decode()
        self._room -= len(encoded)
        return {"base64": encoded} if is_whole else Part({"base64": Part(encoded, total, "bytes")}, 1, "keys")

    def _fill(self) -> int:
        return int(max(self._room, 0))

    def _part(self, start: str, total: int | None, unit: str) -> Part:
        self._room = min(self._room, -1)
        return Part(start, total, unit)


def well_formed(text: str) -> str:
    """Escape lone surrogates, which no model's API accepts."""
    return text.encode(errors="backslashreplace").decode()


def _open_ended(value: Any) -> Any:
    """Mark data from the start of a JSON document, in which the last of everything may go on."""
    start = value.start if isinstance(value, Part) else value
    if isinstance(start, dict):
        return Part({**start, **{key: _open_ended(start[key]) for key in list(start)[-1:]}}, None, "keys")
    if isinstance(start, list):
        return Part([*start[:-1], *map(_open_ended, start[-1:])], None, "items")
    return Part(start if isinstance(start, str) else "", None, "characters")
