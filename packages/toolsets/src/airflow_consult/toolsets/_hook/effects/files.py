"""Refuses a file or a folder of the worker that the model named."""

import functools
import os
import re
import shlex
from pathlib import Path, PurePath

from airflow_consult.toolsets._hook.effects.naming import Naming, Refused, mentions
from airflow_consult.toolsets._hook.effects.origins import (
    LONGEST_PATH,
    Origin,
    absolute,
    has_part,
    is_below,
    last_part,
)

_LONGEST_QUOTE = 200
_WORD = re.compile(r"""[^\s"'=@<>|;&()]+""")


class Files:
    """A path is the model's if an argument is that path, or if the hook made the path from an argument."""

    def __init__(self, naming: Naming) -> None:
        self._naming = naming
        self._temporary: list[str] = []

    def check(self, given: str) -> None:
        path = absolute(given)
        spelled = self._spelling_of(given, path)
        parts = [spelled] if spelled else self._arguments_in(path)
        if not parts or _is_within(path, [*self._naming.permitted, *self._temporary]) or path in self._pinned:
            return
        for text in parts:
            if spelled or self._was_made_from(text, given, path):
                # The rest of the path is the worker's business.
                named = shlex.quote(given if given in text else text[:_LONGEST_QUOTE])
                raise Refused(
                    f"This tool may not use {named}, which the call named, as a path on the worker."
                )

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
        texts = (text for text in self._naming.by_model if 0 < len(text) < LONGEST_PATH and "\0" not in text)
        return {text: absolute(text) for text in texts}

    @functools.cached_property
    def _pinned(self) -> set[str]:
        return {absolute(text) for text in self._naming.pins if "\0" not in text}

    def _spelling_of(self, given: str, path: str) -> str | None:
        """Return the argument that is the whole path, or has it inside."""
        stem = str(PurePath(path).with_suffix("")) if PurePath(path).suffix else None  # As in "x.csv.part".
        for text, named in self._named.items():
            if not text.strip("./~"):  # Libraries look at "/" and "." for their own reasons.
                continue
            if named == path or (named == stem and not Origin(given, text, self._naming).has_its_own_word()):
                return text
        texts = self._naming.by_model if re.search(r"\w[./]\w", given) else ()
        return next((text for text in texts if mentions(text, given, "./-")), None)

    def _arguments_in(self, path: str) -> list[str]:
        """Return the arguments that could give the path its folder or a part of its name."""
        named = self._named
        return [text for text in named if is_below(path, named[text]) or has_part(path, last_part(text))]

    def _was_made_from(self, text: str, given: str, path: str) -> bool:
        origin = Origin(given, text, self._naming)
        if not origin.has_the_argument():
            return False
        if is_below(path, self._named[text]) and not origin.has_its_own_folder():
            return True
        return not origin.has_its_own_word() and not self._is_the_authors(path)

    def _is_the_authors(self, path: str) -> bool:
        words = (word for text in self._naming.by_author for word in (text, *_WORD.findall(text)))
        return _is_within(path, [word for word in words if word.strip("./~")])


def _is_within(path: str, folders: list[str]) -> bool:
    """Follow links, or one inside a folder would lead out of it."""
    real = Path(os.path.realpath(path))
    candidates = (folder for folder in folders if len(folder) < LONGEST_PATH and "\0" not in folder)
    return any(real.is_relative_to(os.path.realpath(absolute(folder))) for folder in candidates)
