"""Finds the data in an object of a class that we do not know, and none of the access that it may carry."""

import contextlib
import inspect
import re
from typing import Any

from airflow_consult.contract._compat.hooks import attributes_of

_ACCESS_CLASS = re.compile(r"(?:Credentials?|Connection|ConnectionWrapper|Hook|Auth)$")
# What can be connected, closed or sent through is a client, whatever it is called.
_CLIENT_METHODS = ("close", "connect", "cursor", "get_conn", "request", "api_call", "__enter__", "__aenter__")
_CREDENTIAL = re.compile(
    r"passw|secret|credential|cookie|headers|^auth(?:orization)?$|(?:api|access|private)_?key|(?<!page_)token$",
    re.IGNORECASE,
)


def gives_access(value: object) -> bool:
    return bool(_ACCESS_CLASS.search(type(value).__name__))


def data_of(value: Any) -> Any:
    """Return the object's public attributes, or else its text or its properties. Raise if it has none."""
    kind = type(value)
    if callable(value) or inspect.ismodule(value) or _is_client(kind):
        raise TypeError("It is no data.")
    if attributes := _shown(attributes_of(value)):
        return attributes
    if any("__str__" in vars(base) for base in kind.__mro__[:-1]):
        return str(value)
    if properties := properties_of(value):
        return properties
    raise TypeError("It shows nothing.")


def properties_of(value: object) -> dict[str, Any]:
    found = {}
    for name, _ in inspect.getmembers_static(type(value), inspect.isdatadescriptor):
        if _is_shown(name):
            with contextlib.suppress(Exception):  # Some apply only in some states.
                found[name] = getattr(value, name)
    return found


def _is_client(kind: type) -> bool:
    return any(inspect.isroutine(getattr(kind, name, None)) for name in _CLIENT_METHODS)


def _shown(attributes: dict[str, Any]) -> dict[str, Any]:
    return {name: value for name, value in attributes.items() if _is_shown(name)}


def _is_shown(name: str) -> bool:
    return not name.startswith("_") and not _CREDENTIAL.search(name)
