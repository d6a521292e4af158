"""Finds and fills in the templates among pins and a partial's arguments."""

import re
from collections.abc import Callable, Mapping
from typing import Any

from airflow_consult.contract._checks import is_template
from airflow_consult.toolsets._compat.apache import is_literal

_NONE = re.compile(r"(?<![^\W_])None(?![^\W_])")
_JINJA = re.compile(r"\{[{%].*?[%}]\}", re.DOTALL)


def check_no_none(template: str, value: object) -> None:
    """Jinja writes a null as a word, and every tenant without a value would share ``None/``."""
    is_one_word = isinstance(value, str) and len(value.split()) == 1
    if is_one_word and len(_NONE.findall(str(value))) > len(_NONE.findall(_JINJA.sub("", template))):
        raise ValueError(
            f"The template {template!r} gave {value!r}, as a value in it is None. Check what it reads."
        )


def templates_in(value: Any) -> list[str]:
    found: list[str] = []
    _with_strings(value, found.append)
    return list(filter(is_template, found))


def filled_in(value: Any, rendered: Mapping[str, Any]) -> Any:
    """Return ``value`` with what each template gave, and without ``literal()``. Its containers are new."""
    return _with_strings(value, lambda text: rendered.get(text, text))


def _with_strings(value: Any, change: Callable[[str], Any]) -> Any:
    kind = type(value)
    if kind is str:
        return change(value)
    if kind is dict:
        return {key: _with_strings(item, change) for key, item in value.items()}
    if kind in (list, tuple, set):
        return kind(_with_strings(item, change) for item in value)
    return _with_strings(value.value, str) if is_literal(value) else value
