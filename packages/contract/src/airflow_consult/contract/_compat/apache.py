"""Apache's providers, every release: common-ai knows only its own errors, and hooks look connections up."""

import sys
from functools import cache
from typing import Any

_EXCEPTIONS = "airflow.providers.common.ai.exceptions"


def apache_error(name: str) -> type[Exception] | None:
    """Return Apache's exception of this name if it is loaded; otherwise nothing can raise or catch it."""
    return getattr(sys.modules.get(_EXCEPTIONS), name, None)


def also_apaches(ours: Any, name: str) -> Any:
    """Return a class that passes for ``ours``, and that an ``except`` of Apache's class also catches."""
    theirs: Any = apache_error(name)
    return ours if theirs is None or issubclass(ours, theirs) else _deriving_from_both(ours, theirs)


@cache
def _deriving_from_both(ours: type, theirs: type) -> type:
    def reduce(error: Exception) -> tuple[Any, ...]:
        return ours, error.args, vars(error)

    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__, "__reduce__": reduce})


def with_connection(hook_class: Any, connection: Any) -> Any:
    """Return a subclass of an Apache hook that uses ``connection``, and does not look it up again.

    A second look-up could give another account's credentials or, if it failed, the worker's own.
    """
    return type(hook_class.__name__, (hook_class,), {"get_connection": staticmethod(lambda _: connection)})
