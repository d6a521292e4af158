"""Walks through what a hook or an argument holds."""

import enum
import os
import types
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

from airflow_consult.contract._compat.hooks import attributes_of, is_connection, is_logger

_SCALARS = (str, bytes, bytearray, int, float, os.PathLike)
_HOLD_NOTHING = (type, types.ModuleType, types.FunctionType, enum.Enum, types.NoneType)
_DEEPEST_OBJECT = 3


class Held(NamedTuple):
    """A value, with the object and the attribute or key that it was found under."""

    owner: Any
    name: str
    value: Any


def contents_of(root: Any) -> Iterator[Held]:
    """Yield everything in ``root``, through any number of containers and a few objects."""
    waiting, seen = [(Held(None, "", root), 0)], set()
    for held, depth in waiting:
        yield held
        value = held.value
        if isinstance(value, _SCALARS + _HOLD_NOTHING) or id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, dict):
            waiting += [(Held(held.owner, "", key), depth) for key in value]
            waiting += [(Held(held.owner, str(key), item), depth) for key, item in value.items()]
        elif isinstance(value, list | tuple | set | frozenset):
            waiting += [(held._replace(value=item), depth) for item in value]
        elif depth < _DEEPEST_OBJECT and not is_connection(value) and not is_logger(value):
            waiting += [(Held(value, name, item), depth + 1) for name, item in _attributes(value).items()]


def texts_in(root: Any) -> list[str]:
    """Return each string, path and number in ``root``, as text. A string stays the very same object."""
    scalars = (held.value for held in contents_of(root) if isinstance(held.value, _SCALARS))
    return list({id(value): _as_text(value) for value in scalars}.values())


def _attributes(value: object) -> Mapping[str, Any]:
    try:
        return attributes_of(value)
    except Exception:  # A proxy may raise anything.
        return {}


def _as_text(value: Any) -> str:
    if isinstance(value, bytes | bytearray):
        return os.fsdecode(bytes(value))
    return str.__str__(value) if isinstance(value, str) else str(value)
