"""Refuses a file or a folder of the worker that the model named."""

import functools
import os
import re
import shlex
from pathlib import Path, PurePath
from types import FrameType
from urllib.parse import unquote

from airflow_consult.toolsets._hook.contents import texts_in
from airflow_consult.toolsets._hook.effects.naming import Naming, Refused, callers, locals_of, mentions

_LONGEST_PATH = 4096
_FILE_URL = re.compile(r"file:(?://[^/]*)?([^?#]*)", re.IGNORECASE)
_WORD = re.compile(r"""[^\s"'=@<>|;&()]+""")


class Files:
    """A path is the model's if an argument is that path, or if the hook made the path from an argument."""

    def __init__(self, naming: Naming) -> None:
        self._naming = naming
        self._temporary: list[str] = []

    def check(self, given: str) -> None:
        path = _absolute(given)
        is_named = self._is_spelled_out(given, path)
        parts = [] if is_named else self._arguments_in(path)
        if not is_named and not parts:
            return
        if _is_within(path, [*self._naming.permitted, *self._temporary]) or path in self._pinned:
            return
        for text in parts:
            if _was_made_from(text, path) and (self._is_in(text, path) or not self._is_the_authors(path)):
                is_named = True
        if is_named:
            raise _refusal(given)

    def check_temporary(self, given: str) -> None:
        """Let the hook use a file that it makes for itself, in a folder that the model did not choose."""
        self.check(str(PurePath(given).parent))
        self._temporary.append(given)

    def check_command(self, command: list[str]) -> None:
        """Another program's effects cannot be heard, so it may be given no path or URL of the model's."""
        for word in _WORD.findall(" ".join(command)):
            is_place = "/" in word or "~" in word or "*" in word or os.path.lexists(word)
            if is_place and any(mentions(text, word, "./-") for text in self._naming.by_model):
                if "://" not in word:
                    self.check(word)
                elif not word.startswith(tuple(self._naming.permitted)):
                    raise Refused(f"This tool may not hand {word}, which the call named, to another program.")

    @functools.cached_property
    def _named(self) -> dict[str, str]:
        """Map each argument that could be a path to the file that it would be."""
        texts = (text for text in self._naming.by_model if 0 < len(text) < _LONGEST_PATH and "\0" not in text)
        return {text: _absolute(text) for text in texts}

    @functools.cached_property
    def _pinned(self) -> set[str]:
        return {_absolute(text) for text in self._naming.pins if "\0" not in text}

    def _is_spelled_out(self, given: str, path: str) -> bool:
        stem = str(PurePath(path).with_suffix("")) if PurePath(path).suffix else path  # As in "x.csv.part".
        # Libraries look at "/" and "." for their own reasons.
        if any(named in (path, stem) and text.strip("./~") for text, named in self._named.items()):
            return True
        is_distinctive = re.search(r"\w[./]\w", given)
        return bool(is_distinctive) and any(mentions(text, given, "./-") for text in self._naming.by_model)

    def _arguments_in(self, path: str) -> list[str]:
        """Return the arguments that give the path its folder or a part of its name."""
        return [text for text in self._named if self._is_in(text, path) or _has_part(path, _last_part(text))]

    def _is_in(self, folder: str, path: str) -> bool:
        return f"{path}/".startswith(f"{self._named[folder].rstrip('/')}/")

    def _is_the_authors(self, path: str) -> bool:
        words = (word for text in self._naming.by_author for word in (text, *_WORD.findall(text)))
        return _is_within(path, [word for word in words if word.strip("./~")])


def _refusal(path: str) -> Refused:
    return Refused(f"This tool may not use {shlex.quote(path)} on the worker, which the call named.")


def _absolute(text: str) -> str:
    if url := _FILE_URL.match(text):
        text = unquote(url[1])
    return os.path.abspath(os.path.expanduser(os.path.expandvars(text.strip())))  # noqa: PTH100, PTH111


def _is_within(path: str, folders: list[str]) -> bool:
    """Follow links, or one inside a folder would lead out of it."""
    real = Path(os.path.realpath(path))
    candidates = (folder for folder in folders if len(folder) < _LONGEST_PATH and "\0" not in folder)
    return any(real.is_relative_to(os.path.realpath(_absolute(folder))) for folder in candidates)


def _last_part(text: str) -> str:
    return text.rstrip("/").rpartition("/")[2]


def _has_part(path: str, part: str) -> bool:
    return bool(part) and part in path and bool(re.search(rf"(?<![^\W_]){re.escape(part)}(?![^\W_])", path))


def _was_made_from(text: str, path: str) -> bool:
    """Tell ``home / key`` from a library's ``~/.aws/config`` while the key is ``config``.

    The code that made the path, or its caller, has the argument at hand. The library does not.
    """
    frames = list(callers())
    holders = [number for number, frame in enumerate(frames) if _holds_start_of(frame, path, text)]
    makers = frames[holders[-1] : holders[-1] + 2] if holders else frames[:1]
    plain = (str, bytes, int, PurePath, list, tuple, dict)
    return any(text in texts_in([v for v in locals_of(frame) if isinstance(v, plain)]) for frame in makers)


def _holds_start_of(frame: FrameType, path: str, text: str) -> bool:
    """Tell whether the frame has the path, or as much of it as has the argument in it."""
    held = (str(value) for value in locals_of(frame) if isinstance(value, str | PurePath))
    part = _last_part(text).strip(".~")
    return any(
        each != text
        and (_absolute(each) == path or (part and part in each and path.startswith(_absolute(each))))
        for each in held
        if len(each) < _LONGEST_PATH
    )
