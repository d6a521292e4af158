"""Copies a hook without what it has cached, since a shared client would talk to the wrong connection.

Hooks do not say which of their attributes are settings and which are caches, and their constructors cannot
be replayed. Their code does say it: a cache is what some method other than the constructor assigns.
"""

import copy
import dis
import functools
import inspect
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, TypeVar

T = TypeVar("T")

_COMPUTED, _ABSENT = object(), object()
_EMPTY = {"BUILD_MAP": dict, "BUILD_LIST": list}


def connection_id(hook: object) -> str | None:
    """Return the id of the hook's connection, if it keeps one where hooks usually do."""
    for name in (getattr(hook, "conn_name_attr", "conn_id"), "conn_id"):
        if isinstance(value := getattr(hook, str(name), None), str):
            return value
    return None


def unused_copy(hook: T, new_id: str | None = None) -> T:
    """Return a hook with the same settings that has cached nothing, on the connection ``new_id`` if given."""
    old_id = connection_id(hook)
    return _copy(hook, {old_id: new_id} if old_id and new_id else {}, {})


def _copy(hook: T, renamed: dict[str, str], memo: dict[int, Any]) -> T:
    twin = memo[id(hook)] = object.__new__(type(hook))
    for name, value in list(vars(hook).items()):
        value = _before_use(type(hook), name, value)
        if isinstance(value, str):
            vars(twin)[name] = renamed.get(value, value)
        elif id(value) in memo:
            vars(twin)[name] = memo[id(value)]
        elif hasattr(type(value), "get_connection"):
            vars(twin)[name] = _copy(value, renamed, memo)
        elif value is not _ABSENT:
            vars(twin)[name] = _unshared(value, memo)
    return twin


def _before_use(kind: type, name: str, value: Any) -> Any:
    """Return what the attribute held before the hook was first used."""
    if isinstance(inspect.getattr_static(kind, name, None), functools.cached_property):
        return _ABSENT
    initial, is_reassigned = _assignments(kind, name)
    if not initial:
        is_setting = not is_reassigned and (_is_data(value) or inspect.isfunction(value))
        return value if is_setting else _ABSENT
    if len(initial) == 1 and initial[0] in _EMPTY.values():
        return initial[0]()
    if is_reassigned and _COMPUTED not in initial and initial[0] not in _EMPTY.values():
        return initial[0]
    if is_reassigned and not _is_data(value):
        return type(value)() if type(value) in (dict, list, set) else None
    return value


def _is_data(value: object) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)


def _unshared(value: Any, memo: dict[int, Any]) -> Any:
    try:
        return copy.deepcopy(value, dict(memo))
    except Exception:  # It holds a lock or a socket, and the constructor put it there.
        return copy.copy(value) if isinstance(value, dict | list | set) else value


@functools.cache
def _assignments(kind: type, name: str) -> tuple[list[Any], bool]:
    """Return what the constructor gives the attribute, and whether any other method assigns it."""
    constructor, others = _code_of(kind)
    initial = [value for code in constructor for value in _assigned(code, name)]
    return initial, any(True for code in others for _ in _assigned(code, name, only_stores=True))


@functools.cache
def _code_of(kind: type) -> tuple[list[CodeType], list[CodeType]]:
    """Split a class's code into the constructors, with the private helpers they call, and the rest."""
    methods = defaultdict(list)
    for base in kind.__mro__:
        for name, member in vars(base).items():
            # A property's setter is left out: it is how an author changes a setting.
            for attribute in ("fget", "func", "__func__"):
                member = getattr(member, attribute, None) or member
            if inspect.isfunction(member) and inspect.isfunction(function := inspect.unwrap(member)):
                methods[name] += _with_nested(function.__code__)
    constructor = methods.pop("__init__", [])
    helpers = {name for code in constructor for name in code.co_names if name.startswith("_")}
    constructor += [code for name in sorted(helpers) for code in methods.pop(name, [])]
    return constructor, [code for codes in methods.values() for code in codes]


def _with_nested(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _with_nested(constant)


def _assigned(code: CodeType, name: str, *, only_stores: bool = False) -> Iterator[Any]:
    """Yield, for each ``x.name = value``, the constant, ``dict`` or ``list`` if empty, or ``_COMPUTED``."""
    if name not in code.co_names:
        return
    steps = [step for step in dis.get_instructions(code) if step.opname != "EXTENDED_ARG"]
    for value, target, store in zip(steps, steps[1:], steps[2:], strict=False):
        if store.argval != name or not store.opname.endswith("_ATTR"):
            continue
        if store.opname != "STORE_ATTR":
            if not only_stores:  # The constructor goes on to use it, perhaps to fill it.
                yield _COMPUTED
        elif target.is_jump_target:  # As in ``given or {}``.
            yield _COMPUTED
        elif value.opname in ("LOAD_CONST", "LOAD_SMALL_INT"):
            yield value.argval
        else:
            yield _EMPTY.get(value.opname, _COMPUTED) if value.arg == 0 else _COMPUTED
