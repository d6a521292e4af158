"""Finds an allowed method on a hook, or on the client that the hook hands out, without connecting."""

import functools
import inspect
import types
from collections.abc import Callable
from typing import Any, get_args

from airflow_consult.toolsets._hook.annotations import evaluated

_NOT_CLIENTS = ("airflow", "builtins", "collections", "typing")


def find_method(owner: Any, path: str, *, may_be_unknown: bool) -> tuple[type, Callable[..., Any]]:
    """Return the class that has the method, and the method as if it were bound.

    :param owner: A hook, or its class.
    :param may_be_unknown: Whether the author has declared the parameters of a client that has no class.
    """
    *accessors, name = parts = path.split(".")
    label = f"{_class_of(owner).__name__}.{path}"
    if any(part.startswith("_") for part in parts):
        raise ValueError(f"{label} is private, so it cannot be a tool. Allow a public method.")
    if not accessors:
        return _class_of(owner), _method_of(owner, name)
    if len(accessors) > 1:
        raise ValueError(
            f"{label} goes too deep. Name a method of the hook or of its client, as in 'get_conn.get'."
        )
    clients = _client_classes(owner, accessors[0], name)
    if client := next((each for each in clients if hasattr(each, name)), None):
        return client, _method_of(client, name)
    if may_be_unknown:
        return object, _takes_keywords
    if clients and not hasattr(clients[0], "__getattr__"):
        return clients[0], _method_of(clients[0], name)
    raise ValueError(
        f"{label} cannot be found without connecting. Check the name, annotate what {accessors[0]} returns, "
        "or declare the method's parameters in argument_types."
    )


def bound_method(hook: Any, path: str, settle: Callable[[Any], Any]) -> Any:
    """Return the method itself, which for a client's method means connecting."""
    accessor, _, name = path.rpartition(".")
    if not accessor:
        return getattr(hook, name)
    client = getattr(hook, accessor)
    return getattr(settle(client if _is_property(hook, accessor) else client()), name)


def namespace_of(function: Callable[..., Any]) -> dict[str, Any]:
    return getattr(inspect.unwrap(function), "__globals__", {})


def _takes_keywords(**kwargs: Any) -> Any:
    pass


def _class_of(owner: Any) -> type:
    return owner if isinstance(owner, type) else type(owner)


def _is_property(owner: Any, name: str) -> bool:
    member = inspect.getattr_static(_class_of(owner), name, None)  # An instance may have the cached value.
    return isinstance(member, property | functools.cached_property)


def _method_of(owner: Any, name: str) -> Callable[..., Any]:
    # Reading a property could open a connection.
    method: Callable[..., Any] | None = None if _is_property(owner, name) else getattr(owner, name, None)
    if not callable(method) or isinstance(method, type):
        import difflib

        close = difflib.get_close_matches(name, set(dir(owner)) - {name}, n=1)
        raise ValueError(
            f"{_class_of(owner).__name__} has no method {name!r}. "
            + (f"Did you mean {close[0]!r}?" if close else "Check allowed_methods.")
        )
    is_static = isinstance(inspect.getattr_static(owner, name, None), staticmethod)
    is_unbound = isinstance(owner, type) and not is_static and not inspect.ismethod(method)
    return types.MethodType(method, owner) if is_unbound else method


def _client_classes(owner: Any, accessor: str, name: str) -> list[type]:
    """Go by the accessor's annotation or, as for ``RedisHook``, by the classes that its module imports."""
    if _is_property(owner, accessor):
        member = inspect.getattr_static(_class_of(owner), accessor)
        function = getattr(member, "fget", None) or member.func
    else:
        function = _method_of(owner, accessor)
    namespace, returns = namespace_of(function), inspect.signature(function).return_annotation
    if isinstance(returns, str):
        returns = evaluated(returns, namespace)
    if annotated := _classes_among([returns, *get_args(returns)]):
        return annotated
    return [each for each in _classes_among(list(namespace.values())) if hasattr(each, name)]


def _classes_among(values: list[Any]) -> list[type]:
    classes = (value for value in values if isinstance(value, type) and value is not inspect.Signature.empty)
    return [each for each in classes if each.__module__.partition(".")[0] not in _NOT_CLIENTS]
