"""State that a forked process must not share with its parent, such as connections and locks."""

import os
from collections.abc import Callable
from typing import Generic, TypeVar

T = TypeVar("T")


class PerProcess(Generic[T]):
    """Calling it gives this process's own value, which ``make`` builds at first use."""

    def __init__(self, make: Callable[[], T]) -> None:
        self._make = make
        self._values: dict[int, T] = {}

    def __call__(self) -> T:
        if (pid := os.getpid()) not in self._values:
            self._values.setdefault(pid, self._make())
        return self._values[pid]
