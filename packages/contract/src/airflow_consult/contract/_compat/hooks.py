"""Every Airflow: copies a hook without its caches, since a shared client would use the wrong connection.

Hooks do not say which of their attributes are settings and which are caches, and their constructors cannot
be replayed. Their code does say it: a cache is what some method other than the constructor assigns.
"""

import dis
import functools
import inspect
from collections import defaultdict
from collections.abc import Iterator
from types import CodeType
from typing import Any, NamedTuple, TypeVar

T = TypeVar("T")

_COMPUTED, _ABSENT = object(), object()
_LITERALS = {"BUILD_MAP": "dict", "BUILD_LIST": "list"}
_PLUMBING = ("EXTENDED_ARG", "PRECALL", "PUSH_NULL")


class _Made(NamedTuple):
    """A value made from nothing, as ``{}`` and ``requests.Session()`` are."""

    class_name: object


def connection_id(hook: object) -> str | None:
    """Return the id of the hook's connection, if it keeps one where hooks usually do."""
    for name in (getattr(hook, "conn_name_attr", "conn_id"), "conn_id"):
        if isinstance(value := getattr(hook, str(name), None), str):
            return value
    return None


def is_missing_connection(error: Exception) -> bool:
    return type(error).__name__ == "AirflowNotFoundException"  # The class moved to the task SDK in 3.2.


def unused_copy(hook: T, new_id: str | None = None) -> T:
    """Return a hook with the same settings that has cached nothing, on the connection ``new_id`` if given."""
    old_id = connection_id(hook)
    return _copy(hook, {old_id: new_id} if old_id and new_id is not None else {}, {})


def unshared(value: Any) -> Any:
    """Copy the containers in ``value``, and nothing else: few of the objects that hooks take survive it."""
    if type(value) is dict:
        return {key: unshared(item) for key, item in value.items()}
    return type(value)(map(unshared, value)) if type(value) in (list, set) else value


def _copy(hook: T, renamed: dict[str, str], memo: dict[int, Any]) -> T:
    twin = memo[id(hook)] = object.__new__(type(hook))
    for name, value in list(vars(hook).items()):
        if (value := _before_use(type(hook), name, value)) is _ABSENT:
            continue
        if isinstance(value, str):  # Hooks keep their id under more than one name.
            value = renamed.get(value, value)
        elif any(base.__name__ == "BaseHook" for base in type(value).__mro__):
            value = memo[id(value)] if id(value) in memo else _copy(value, renamed, memo)
        vars(twin)[name] = unshared(value)
    return twin


def _before_use(kind: type, name: str, value: Any) -> Any:
    """Return what the attribute held before the hook was first used."""
    if isinstance(inspect.getattr_static(kind, name, None), functools.cached_property):
        return _ABSENT
    initial, is_reassigned = _assignments(kind, name)
    if not initial:
        is_setting = not is_reassigned and (_is_data(value) or inspect.isfunction(value))
        return value if is_setting else _ABSENT
    if initial == [_Made(type(value).__name__)]:
        return type(value)()
    if isinstance(value, defaultdict):
        return defaultdict(value.default_factory)
    if not is_reassigned:
        return value
    if not any(each is _COMPUTED or isinstance(each, _Made) for each in initial):
        return value if _is_data(value) and value in initial else initial[0]
    if _is_data(value):
        return value
    return type(value)() if type(value) in (dict, list, set) else None


def _is_data(value: object) -> bool:
    if isinstance(value, dict | list | tuple | set):
        return all(map(_is_data, value.values() if isinstance(value, dict) else value))
    return isinstance(value, str | int | float | None)


@functools.cache
def _assignments(kind: type, name: str) -> tuple[list[Any], bool]:
    """Return what the constructor gives the attribute, and whether any other method assigns it."""
    constructor, others = _code_of(kind)
    initial = [value for code in constructor for value in _assigned(code, name)]
    if initial and any(_is_read(code, name) for code in constructor):  # The constructor may fill it.
        initial = [_COMPUTED if isinstance(value, _Made) else value for value in initial]
    return initial, any(True for code in others for _ in _assigned(code, name))


@functools.cache
def _code_of(kind: type) -> tuple[list[CodeType], list[CodeType]]:
    """Split a class's code into the constructors, with the private helpers they call, and the rest."""
    methods: dict[str, list[CodeType]] = defaultdict(list)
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


def _assigned(code: CodeType, name: str) -> Iterator[Any]:
    """Yield, for each ``x.name = value``, the constant, a :class:`_Made` or ``_COMPUTED``."""
    stack: list[Any] = []  # The top of the interpreter's stack, as far down as it is known.
    last_name = None
    for step in dis.get_instructions(code) if name in code.co_names else ():
        operation, count = step.opname, step.arg or 0
        if step.is_jump_target:  # As in ``given or {}``.
            stack = []
        if operation == "STORE_ATTR":
            if step.argval == name:
                yield stack[-2] if len(stack) > 1 else _COMPUTED
            del stack[-2:]
        elif operation in ("LOAD_CONST", "LOAD_SMALL_INT"):
            stack.append(step.argval)
        elif operation in ("LOAD_FAST", "LOAD_FAST_BORROW", "LOAD_DEREF"):
            stack.append(_COMPUTED)
        elif operation in _LITERALS and count == 0:
            stack.append(_Made(_LITERALS[operation]))
        elif operation == "CALL" and count == 0:
            stack = [_Made(last_name)]
        elif operation == "COPY" and count <= len(stack):
            stack.append(stack[-count])
        elif operation == "SWAP" and count <= len(stack):
            stack[-1], stack[-count] = stack[-count], stack[-1]
        elif operation == "UNPACK_SEQUENCE" and stack and type(stack[-1]) is tuple:
            stack += reversed(stack.pop())
        elif operation not in _PLUMBING:
            stack, last_name = [], step.argval


def _is_read(code: CodeType, name: str) -> bool:
    steps = dis.get_instructions(code) if name in code.co_names else ()
    return any(step.opname == "LOAD_ATTR" and step.argval == name for step in steps)
