"""Lets Airflow's kill interrupt whatever a task is waiting for."""

from collections.abc import Callable
from typing import Any, TypeVar

from airflow_consult.contract.consumer import Aborted, Call

T = TypeVar("T")


class Steps:
    """The calls of one run of a task, one at a time.

    Airflow 3 lets a task carry on after ``on_kill``, so the kill is remembered, and no later step starts.
    """

    def __init__(self) -> None:
        self._kill: Aborted | None = None
        self._call: Call[Any] | None = None

    def kill(self) -> None:
        """Abort the step in flight."""
        self._kill = Aborted("The task was killed, so its consultation was aborted.")
        if call := self._call:
            call.abort(self._kill)

    def check(self) -> None:
        """Raise if the task was killed."""
        if self._kill:
            raise self._kill

    def wait_for(self, start: Callable[[], Call[T]]) -> T:
        """Start a call and return its result."""
        self.check()
        call = self._call = start()
        try:
            if self._kill:
                call.abort(self._kill)
            return call.result()
        finally:
            self._call = None

    def run(self, work: Callable[[], T], subject: object) -> T:
        """Return the result of blocking work that keeps its own deadline."""
        return self.wait_for(lambda: Call(work, subject=subject))
