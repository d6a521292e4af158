"""Tells a path that was made from an argument from one that only happens to have the same word in it."""

import itertools
import os
import re
import sys
from collections.abc import Iterator
from pathlib import PurePath
from types import FrameType
from urllib.parse import unquote

from airflow_consult.toolsets._hook.contents import contents_of, texts_in
from airflow_consult.toolsets._hook.effects.naming import Naming, callers, locals_of

LONGEST_PATH = 4096
_FILE_URL = re.compile(r"file:(?://[^/]*)?([^?#]*)", re.IGNORECASE)
_INSTALLED = re.compile(r"/(?:site|dist)-packages/")
_PLAIN = (str, bytes, int, PurePath, list, tuple, dict)


class Origin:
    """The code that made a path which has ``text``, an argument, in it."""

    def __init__(self, given: str, text: str, naming: Naming) -> None:
        self._given, self._path, self._text, self._naming = given, absolute(given), text, naming
        frames = list(callers())
        holders = [number for number, frame in enumerate(frames) if self._holds_start(frame)]
        self._makers = frames[holders[-1] : holders[-1] + 2] if holders else frames[:1]
        self._involved = frames[: holders[-1] + 2] if holders else frames[:1]

    def has_the_argument(self) -> bool:
        """Tell ``home / key`` from a library's ``~/.aws/config`` while the key is ``config``.

        The code that made the path, or its caller, has the argument at hand. The library does not.
        """
        return any(map(self._holds_argument, self._makers))

    def has_its_own_folder(self) -> bool:
        """Tell whether the path is in a folder of the code's own, inside the one that the argument names."""
        named = absolute(self._text)
        own = (text for text in (*self._own_texts(), *self._naming.settings) if text != self._text)
        folders = (os.path.normpath(text) for text in own if text.startswith("/") and text.strip("/"))
        return any(is_below(self._path, folder) and is_below(folder, named) for folder in folders)

    def has_its_own_word(self) -> bool:
        """Tell whether the word is in the path only as part of longer names that the code spells out."""
        word, rest = last_part(self._text), self._path
        if not has_part(rest, word):
            return True
        own = {*self._own_texts(), *self._implied_folders()}
        for text in sorted(own, key=len, reverse=True):
            if word in text and text.strip("/") != word:
                rest = rest.replace(text, "/", 1)
        return not has_part(rest, word)

    def _own_texts(self) -> Iterator[str]:
        """Yield the literals and constants of these functions. A variable could have come from the model."""
        for frame in itertools.filterfalse(_is_pythons, self._involved):
            literals = [each for each in frame.f_code.co_consts if isinstance(each, str) and each]
            yield from literals
            yield from map("/".join, itertools.pairwise(literals))  # As in home / "logs" / "sent.log".
            yield from (os.environ[each] for each in literals if each.isidentifier() and each in os.environ)
            for names in (frame.f_globals, *map(vars, type(frame.f_locals.get("self")).__mro__)):
                for name in frame.f_code.co_names:
                    if isinstance(value := names.get(name), str | PurePath):
                        yield str(PurePath(value).parent if name == "__file__" else value)

    def _implied_folders(self) -> Iterator[str]:
        frames = itertools.filterfalse(_is_pythons, self._involved)
        names = {name for frame in frames for name in frame.f_code.co_names}
        if not self._given.startswith("/") or names & {"cwd", "getcwd"}:
            yield absolute(".")
        if names & {"home", "expanduser"}:
            yield absolute("~")

    def _holds_argument(self, frame: FrameType) -> bool:
        values = [value for value in locals_of(frame) if isinstance(value, _PLAIN)]
        if self._text not in texts_in(values):
            return False
        if not _is_pythons(frame) and not _INSTALLED.search(frame.f_code.co_filename):
            return True
        # A library has words of its own, as botocore has "s3". It is handed the model's very string.
        given = {id(text) for text in self._naming.by_model}
        held = [each.value for each in contents_of(values)]
        others = [value for value in held if isinstance(value, bytes | int | PurePath)]
        is_handed = any(id(value) in given and value == self._text for value in held)
        return is_handed or self._text in texts_in(others)

    def _holds_start(self, frame: FrameType) -> bool:
        """Tell whether the frame has the path, or as much of it as has the argument in it."""
        held = (str(value) for value in locals_of(frame) if isinstance(value, str | PurePath))
        part, path = last_part(self._text).strip(".~"), self._path
        return any(
            each != self._text
            and (absolute(each) == path or (part and part in each and path.startswith(absolute(each))))
            for each in held
            if len(each) < LONGEST_PATH
        )


def absolute(text: str) -> str:
    if url := _FILE_URL.match(text):
        text = unquote(url[1])
    return os.path.abspath(os.path.expanduser(os.path.expandvars(text.strip())))  # noqa: PTH100, PTH111


def is_below(path: str, folder: str) -> bool:
    return f"{path}/".startswith(f"{folder.rstrip('/')}/")


def last_part(text: str) -> str:
    return text.rstrip("/").rpartition("/")[2]


def has_part(path: str, part: str) -> bool:
    return bool(part) and part in path and bool(re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", path))


def _is_pythons(frame: FrameType) -> bool:
    return str(frame.f_globals.get("__name__")).partition(".")[0] in sys.stdlib_module_names
