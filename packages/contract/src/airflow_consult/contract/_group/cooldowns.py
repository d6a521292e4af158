"""A failover group's memory of which members failed lately."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any

from airflow_consult.contract._runtime.forks import PerProcess
from airflow_consult.contract._runtime.jobs import Job

_PROBING = math.inf


class Cooldowns:
    """Keeps a member that failed at the back for a while, then lets one call probe it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._lock = PerProcess(threading.RLock)  # A kill's signal handler may run while it is held.
        self._back_until: dict[int, float] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy starts afresh: locks cannot be copied, and another process has another clock.
        return Cooldowns, (self.seconds,)

    def refresh(self, limit: float) -> Job[None] | None:
        """Return a job of at most ``limit`` seconds to wait for before choosing, if there is need of one."""
        return None

    def choose(self, untried: Sequence[int]) -> tuple[int, bool]:
        """Return the position to try next, and whether this call is its probe."""
        now = time.monotonic()
        with self._lock():
            for position in untried:
                if position not in self._back_until:
                    return position, False
                if self._back_until[position] <= now:
                    self._back_until[position] = _PROBING  # Other calls skip it until the probe ends.
                    return position, True
        return untried[0], False

    def probe_started(self, position: int, limit: float) -> None:
        """Note that the probe will have ended in ``limit`` seconds."""

    def failed(self, position: int, retry_after: float | None) -> None:
        seconds = self.seconds if retry_after is None else retry_after
        if self.seconds:
            with self._lock():
                was_cooling = time.monotonic() < self._back_until.get(position, 0) < _PROBING
                self._back_until[position] = time.monotonic() + seconds
            if not was_cooling:
                self._changed(position, seconds)

    def responded(self, position: int) -> None:
        with self._lock():
            had_failed = self._back_until.pop(position, None) is not None
        if had_failed:
            self._changed(position, None)

    def probe_abandoned(self, position: int) -> None:
        with self._lock():
            if self._back_until.get(position) != _PROBING:
                return
            self._back_until[position] = 0.0
        self._changed(position, 0)

    def _changed(self, position: int, seconds: float | None) -> None:
        """Note that the member stays at the back for so long or, with ``None``, that it is well again."""

    def _adopt(self, position: int, seconds: float | None) -> None:
        """Take over what another task found, unless a probe of our own is about to tell."""
        with self._lock():
            if self._back_until.get(position) == _PROBING:
                return
            if seconds is None:
                self._back_until.pop(position, None)
            else:
                self._back_until[position] = time.monotonic() + seconds
