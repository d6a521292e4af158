"""A failover group's memory of which members failed lately."""

import math
import threading
import time
from collections.abc import Sequence
from typing import Any


class Cooldowns:
    """Keeps a member that failed at the back for a while, then lets one call probe it."""

    def __init__(self, seconds: float) -> None:
        self.seconds = seconds
        self._lock = threading.RLock()  # A kill's signal handler can end an attempt while it is held.
        self._back_until: dict[int, float] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy starts afresh: locks cannot be copied, and another process has another clock.
        return Cooldowns, (self.seconds,)

    def choose(self, untried: Sequence[int]) -> tuple[int, bool]:
        """Return the position to try next, and whether this call is its probe."""
        now = time.monotonic()
        with self._lock:
            for position in untried:
                if position not in self._back_until:
                    return position, False
                if self._back_until[position] <= now:
                    self._back_until[position] = math.inf  # Other calls skip it until the probe ends.
                    return position, True
        return untried[0], False

    def failed(self, position: int, retry_after: float | None) -> None:
        seconds = self.seconds if retry_after is None else retry_after
        if self.seconds:
            with self._lock:
                self._back_until[position] = time.monotonic() + seconds

    def responded(self, position: int) -> None:
        with self._lock:
            self._back_until.pop(position, None)

    def probe_abandoned(self, position: int) -> None:
        with self._lock:
            if self._back_until.get(position) == math.inf:
                self._back_until[position] = 0.0
