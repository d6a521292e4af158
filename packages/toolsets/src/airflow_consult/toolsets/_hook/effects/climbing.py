"""Refuses an argument that climbs with ``..``, once it turns up in a path. As data it is harmless."""

import contextlib
import re
import sys
from collections.abc import Callable, Iterator, Mapping
from types import FrameType
from typing import Any
from urllib.parse import unquote

from airflow_consult.contract.adapter import climbs_out
from airflow_consult.toolsets._hook.contents import texts_in
from airflow_consult.toolsets._hook.effects.naming import Refused

_MOST_DECODINGS = 5
_LONGEST_PATH = 8192
_LONGEST_NAME = 256
_PARENT = re.compile(r"\s*\.\.\s*(?:[;?#].*)?")
_PROSE = re.compile(r"""\S\n.*\S\s|\S[\s"'`(=]\.\./""", re.DOTALL)
_UP_TO_THE_NEXT_NAME = re.compile(r"(?:.*?/)??\.\.(?:/\.\.?(?![^/]))*(?:/\w*)?", re.DOTALL)
_PATH_SO_FAR = re.compile(r"""[^\s"'<>=(]/[^\s"'<>=?#&]*\Z""")
# To these functions, an argument is a path even with nothing in front of it.
_TAKES_PATHS = re.compile(r"^(?:posixpath|pathlib)\b|\.urljoin$|ftp|smb|samba|fsspec")


class Climbers:
    """The texts among a call's arguments that would lead out of a path. Most calls have none."""

    def __init__(self, arguments: Mapping[str, Any]) -> None:
        self._arguments = arguments
        self._names = {
            text: name for name in arguments for text in texts_in(arguments[name]) if _climbs(text)
        }
        self._starts = {text: _start_of(text) for text in self._names}
        self._is_followed = True
        self._look: object = self

    @contextlib.contextmanager
    def followed(self, on_refusal: Callable[[Refused], None]) -> Iterator[None]:
        """Look at what each function on this thread is given.

        No audit event tells of a path that SFTP or gRPC sends, and HTTP clients resolve ``..`` first.
        """

        def look(frame: FrameType, event: str, _: object) -> None:
            if event == "call" and self._is_followed:
                try:
                    self._check_call(frame)
                except Refused as refusal:
                    on_refusal(refusal)
                    raise

        if not self._names:
            yield
            return
        self._look, before = look, sys.getprofile()
        sys.setprofile(look)
        try:
            yield
        finally:
            sys.setprofile(before if callable(before) else None)

    def stop_following(self) -> None:
        self._is_followed = False

    def check_unfollowed(self, command: str | None = None) -> None:
        """Refuse at once what looks like a path, for code that is about to run where we cannot follow.

        :param command: The command line, if that code is another program.
        """
        for text, name in self._names.items():
            value = self._arguments[name]
            items = value if isinstance(value, list | tuple | set) else [value]
            if (text in command if command else text in map(str, items)) and not _PROSE.search(text):
                raise self._refusal(text)

    def check_path(self, path: str) -> None:
        """Refuse a path in which one of them comes after a folder."""
        if not self._names or (".." not in path and "%" not in path):
            return
        path = _folded(path)
        for text, start in self._starts.items():
            whole = _folded(text)
            places = re.finditer(re.escape(start) + "(?![^/?#;])" * start.endswith("."), path)
            end = 0
            for place in places:
                at = place.start()
                if at >= end and _PATH_SO_FAR.search(path, max(at - _LONGEST_NAME, 0), at):
                    raise self._refusal(text)
                end = max(end, at + len(whole))  # The rest of a message may mention paths.

    def check_request(self, path: str) -> None:
        """Refuse a request that climbs. Where we could not follow, judge by where it has ended up."""
        was_followed = self._is_followed and sys.getprofile() is self._look
        for text in self._names:
            segments = _segments(re.split("[?#]", text)[0])
            parents = [number for number, segment in enumerate(segments) if _PARENT.fullmatch(segment)]
            rest = "/".join(filter(".".__ne__, segments[parents[-1] + 1 :])).strip("/") if parents else None
            has_arrived = rest is not None and rest in "/".join(_segments(path))
            if climbs_out(path) or (has_arrived and not was_followed):
                raise self._refusal(text)

    def _check_call(self, frame: FrameType) -> None:
        module = str(frame.f_globals.get("__name__"))
        if module.startswith("airflow_consult.") or frame.f_locals is frame.f_globals:
            return
        given = list(frame.f_locals.values())
        given += [
            item for value in given if type(value) is tuple and len(value) < 16 for item in value
        ]  # *args
        for value in given:
            if type(value) is bytes and len(value) <= _LONGEST_PATH:
                self.check_path(value.decode(errors="replace"))
            elif type(value) is str and (".." in value or "%" in value):
                self.check_path(value)
                if _TAKES_PATHS.search(f"{module}.{frame.f_code.co_name}"):
                    self._check_is_none_of_them(value)

    def _check_is_none_of_them(self, path: str) -> None:
        for text, start in self._starts.items():
            if path is text or (start != ".." and _folded(path).startswith(start)):  # Libraries use ".." too.
                raise self._refusal(text)

    def _refusal(self, text: str) -> Refused:
        return Refused(f"{self._names[text]} may not climb out with '..'.")


def _start_of(text: str) -> str:
    """Return as much as is sure to survive when a hook trims the text or changes its ending."""
    folded = _folded(text).strip().strip("/")
    start = _UP_TO_THE_NEXT_NAME.match(folded)
    return start[0] if start else folded


def _folded(text: str) -> str:
    return "/".join(_segments(text)).lower()


def _climbs(text: str) -> bool:
    depth = 0
    for segment in _segments(text) if "." in text or "%" in text else ():
        depth += -1 if _PARENT.fullmatch(segment) else segment not in ("", ".")
        if depth < 0:
            return True
    return False


def _segments(text: str) -> list[str]:
    for _ in range(_MOST_DECODINGS):  # Each proxy on the way may decode the path once more.
        text = unquote(text)
    return re.split(r"[/\\]", re.sub("[\t\r\n]", "", text))
