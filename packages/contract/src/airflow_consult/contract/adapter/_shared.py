"""A value that many calls need and one of them fetches: a client, or a token."""

import threading
from collections.abc import Callable
from typing import Generic, TypeVar

from airflow_consult.contract._runtime.scope import current_scope

T = TypeVar("T")


class Shared(Generic[T]):
    """Fetched by the first call that needs it. The others wait for that, each until its own deadline.

    :param is_fresh: Tells whether the value will still do, as for a token that expires.
    """

    def __init__(self, is_fresh: Callable[[T], bool] = lambda _: True) -> None:
        self._is_fresh, self._lock = is_fresh, threading.Lock()
        self._value: list[T] = []

    def get(self, fetch: Callable[[], T]) -> T:
        """Return the value, first fetching it if there is no fresh one."""
        if not any(map(self._is_fresh, self._value)):
            with current_scope().holding(self._lock):
                if not any(map(self._is_fresh, self._value)):
                    self._value = [fetch()]
        return self._value[0]
