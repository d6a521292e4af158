"""All that the contract knows about Apache's common-ai provider."""

import sys
from functools import cache
from typing import Any

_EXCEPTIONS = "airflow.providers.common.ai.exceptions"


def apache_error(name: str) -> type[Exception] | None:
    """Return Apache's exception of this name if it is loaded; otherwise nothing can raise or catch it."""
    return getattr(sys.modules.get(_EXCEPTIONS), name, None)


@cache
def deriving_from_both(ours: type[Exception], theirs: type[Exception]) -> Any:
    """Return a class that passes for ``ours`` by name, and that an ``except`` of either catches."""
    if issubclass(ours, theirs):
        return ours

    def reduce(error: Exception) -> tuple[Any, ...]:
        return ours, error.args, vars(error)

    return type(ours.__name__, (ours, theirs), {"__module__": ours.__module__, "__reduce__": reduce})
