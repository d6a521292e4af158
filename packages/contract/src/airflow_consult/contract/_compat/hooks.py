"""Every Airflow: finds a hook's connection id, and copies a hook so that the copy shares nothing mutable.

``copy.deepcopy`` will not do: it keeps caches, leaves closures bound to the original, and fails on locks
and on the adapter in every ``HttpHook``.
"""

import contextlib
import enum
import functools
import inspect
import io
import pickle
import sys
import threading
import types
from collections.abc import Collection, Mapping
from typing import Any, Generic, NamedTuple, TypeVar, cast

T = TypeVar("T")


class _AsItIs(NamedTuple):
    function: Any


# Code, and signals between threads, hold no tenant's data.
_SHARED = (type, types.ModuleType, enum.Enum, _AsItIs)
_SIGNALS = (threading.Event, threading.Semaphore, threading.Barrier)
_MADE_ANEW = {type(make()): make for make in (threading.Lock, threading.RLock, threading.local)}
_MEMOIZED = type(functools.cache(len))
_HEAP_TYPE, _IMMUTABLE_TYPE = 1 << 9, 1 << 8


def connection_id(hook: object) -> str | None:
    """Return the id of the hook's connection, if it keeps one where hooks usually do."""
    for name in (getattr(hook, "conn_name_attr", "conn_id"), "conn_id"):
        if isinstance(value := getattr(hook, str(name), None), str):
            return value
    return None


def is_missing_connection(error: Exception) -> bool:
    return type(error).__name__ == "AirflowNotFoundException"  # The class moved to the task SDK in 3.2.


def is_connection(value: object) -> bool:
    """Tell whether ``value`` is one of Airflow's connections, of which each release has its own classes."""
    return type(value).__name__ == "Connection" and type(value).__module__.startswith("airflow.")


def is_logger(value: object) -> bool:
    """Tell whether ``value`` belongs to the logging system, through which all of a process can be reached."""
    return any(base.__module__.partition(".")[0] in ("logging", "structlog") for base in type(value).__mro__)


def unused_copy(hook: T, new_id: str | None = None) -> T:
    """Return a hook with the same settings and no cached properties, on ``new_id`` if that is given."""
    old_id = connection_id(hook)
    renamed = {old_id: new_id} if old_id and new_id is not None else {}
    try:
        return Snapshot(hook, renamed).restored(renamed)
    except Uncopyable as error:
        raise TypeError(f"{error} Build it in a cached_property, or leave it out in __getstate__.") from None


def attributes_of(value: object) -> dict[str, Any]:
    """Return what an object holds, in its slots too, without what its cached properties have built."""
    state = object.__getstate__(value)
    parts = state if isinstance(state, tuple) else (state,)
    return _uncached(type(value), {name: item for part in parts if part for name, item in part.items()})


class Uncopyable(Exception):
    """A hook holds something that a copy would have to share."""

    def __init__(self, hook: type, held: type) -> None:
        super().__init__(f"{hook.__name__} holds a {held.__name__}, so it cannot be copied safely.")


class Snapshot(Generic[T]):
    """A hook as it is now, from which any number of independent copies can be made.

    :param renamable: The strings, such as templated ids, that a copy may have others in place of.
    """

    def __init__(self, hook: T, renamable: Collection[str] = ()) -> None:
        data = io.BytesIO()
        recorder = _Recorder(data, hook, renamable)
        try:
            recorder.dump(hook)
        except Exception as error:
            raise Uncopyable(type(hook), recorder.last_kind) from error
        self._data, self._shared = data.getvalue(), recorder.shared

    def restored(self, renamed: Mapping[str, Any] | None = None) -> T:
        """Return a new hook, with each of the strings in ``renamed`` replaced wherever the hook keeps it."""
        shared = [(renamed or {}).get(each, each) if type(each) is str else each for each in self._shared]
        return cast(T, _Restorer(self._data, shared).load())


class _Restorer(pickle.Unpickler):
    def __init__(self, data: bytes, shared: list[Any]) -> None:
        super().__init__(io.BytesIO(data))
        self._shared = shared

    def persistent_load(self, index: int) -> Any:
        return self._shared[index]


class _Recorder(pickle.Pickler):
    def __init__(self, data: io.BytesIO, hook: object, renamable: Collection[str]) -> None:
        super().__init__(data)
        self._hook, self._renamable = hook, renamable
        self.shared: list[Any] = []
        self.last_kind = type(hook)

    def persistent_id(self, value: Any) -> int | None:
        if not (value in self._renamable if type(value) is str else self._is_shared(value)):
            return None
        self.shared.append(value)
        return len(self.shared) - 1

    def reducer_override(self, value: Any) -> Any:
        kind: Any = type(value)
        self.last_kind = kind
        is_hook = value is self._hook
        if kind in _MADE_ANEW:
            return _MADE_ANEW[kind], ()
        if kind is _MEMOIZED:
            return _memoized, (value.__wrapped__, value.cache_parameters())
        if kind is types.MethodType:
            return _bound, (value.__func__, value.__self__)
        if kind is types.FunctionType:
            return _closure, (_AsItIs(value), [cell.cell_contents for cell in value.__closure__])
        if (self._renamable and is_connection(value)) or (hasattr(kind, "__del__") and not is_hook):
            raise pickle.PicklingError("It would lead to the old connection, or be closed twice.")
        has_setter = hasattr(kind, "__setstate__")
        if not _is_plain_python(kind) or (is_hook and has_setter):
            return NotImplemented
        chooses_state = kind.__getstate__ is not object.__getstate__ and not has_setter
        state = _uncached(kind, value.__getstate__()) if chooses_state else attributes_of(value)
        return _blank, (kind,), state, None, None, _fill

    def _is_shared(self, value: Any) -> bool:
        kind = type(value)
        if kind is types.FunctionType:
            return not self._is_the_hooks_own(value)
        if kind.__module__ == "builtins":
            return kind is object or kind in _SHARED
        if issubclass(kind, _SHARED + _SIGNALS) or is_logger(value):
            return True
        return value is not self._hook and _is_sentinel(value)

    def _is_the_hooks_own(self, function: types.FunctionType) -> bool:
        """Tell a closure that the hook made, or that leads to it, from a function that it was given."""
        makers = tuple(f"{base.__qualname__}." for base in type(self._hook).__mro__)
        with contextlib.suppress(ValueError):  # A cell may be empty.
            if cells := [cell.cell_contents for cell in function.__closure__ or ()]:
                return function.__qualname__.startswith(makers) or any(cell is self._hook for cell in cells)
        return False


def _is_plain_python(kind: type) -> bool:
    """Tell whether an instance is nothing but its attributes."""
    return all(
        base.__flags__ & (_HEAP_TYPE | _IMMUTABLE_TYPE) == _HEAP_TYPE
        and not inspect.isbuiltin(vars(base).get("__new__"))
        for base in kind.__mro__[:-1]
    )


def _is_sentinel(value: object) -> bool:
    """Tell whether this is a module's marker, such as ``NOTSET``, which is recognised by its identity."""
    if not _is_plain_python(type(value)) or object.__getstate__(value):
        return False
    module = sys.modules.get(type(value).__module__)
    return any(each is value for each in getattr(module, "__dict__", {}).values())


def _uncached(kind: type, state: Mapping[str, Any]) -> dict[str, Any]:
    return {
        name: value
        for name, value in state.items()
        if type(inspect.getattr_static(kind, name, None)).__name__ != "cached_property"
    }


def _blank(kind: type) -> Any:
    return object.__new__(kind)


def _fill(value: object, state: dict[str, Any]) -> None:
    for name, item in state.items():
        if inspect.ismemberdescriptor(inspect.getattr_static(type(value), name, None)):
            object.__setattr__(value, name, item)
        else:
            vars(value)[name] = item


def _bound(function: Any, owner: object) -> Any:
    return types.MethodType(function, owner)


def _memoized(function: Any, parameters: dict[str, Any]) -> Any:
    return functools.lru_cache(**parameters)(function)


def _closure(original: _AsItIs, contents: list[Any]) -> Any:
    model, cells = original.function, tuple(map(types.CellType, contents))
    function = types.FunctionType(model.__code__, model.__globals__, None, model.__defaults__, cells)
    function.__kwdefaults__ = model.__kwdefaults__
    return function
