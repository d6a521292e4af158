"""Digests settings into the end of a toolset's id.

Durable journals store these ids, so the same settings must give the same digest in every process and release.
"""

import functools
import hashlib
import json
import re
from collections.abc import Mapping, Set
from typing import Any

_ADDRESS = re.compile(r" at 0x[0-9a-fA-F]+")
_DEEPEST = 20


def fingerprint(*settings: object) -> str:
    """Return 16 hexadecimal digits that change with ``settings`` and do not show them."""
    return hashlib.sha256(json.dumps(_canonical(settings, ())).encode()).hexdigest()[:16]


def without_addresses(text: str) -> str:
    return _ADDRESS.sub("", text)


def _canonical(value: Any, parents: tuple[int, ...]) -> Any:
    if isinstance(value, str | int | float | None):
        return value
    if id(value) in parents or len(parents) > _DEEPEST:
        return "..."
    inner = functools.partial(_canonical, parents=(*parents, id(value)))
    if isinstance(value, list | tuple):
        return list(map(inner, value))
    if isinstance(value, Mapping | Set):
        members = value.items() if isinstance(value, Mapping) else value
        return {"unordered": sorted(map(inner, members), key=json.dumps)}
    has_repr = any("__repr__" in vars(base) for base in type(value).__mro__[:-1])
    state = without_addresses(repr(value)) if has_repr else inner(getattr(value, "__dict__", None))
    return {type(value).__qualname__: state}
