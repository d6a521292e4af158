"""Limits how many of the calls that share something run at once, admitting them in the order of asking."""

import asyncio
import contextlib
import threading
from collections import deque
from collections.abc import AsyncIterator, Hashable, Iterator
from concurrent.futures import Future
from dataclasses import dataclass, field

from airflow_consult.contract import ManagedAgentTimeout
from airflow_consult.contract._runtime.scope import Aborted

_CANCELLATION_SECONDS = 0.1

# The queues live here, so that toolsets which share a connection share one, and none holds a lock.
_lock = threading.RLock()
_queues: dict[Hashable, "_Queue"] = {}


@dataclass(eq=False)
class Slot:
    """One call's place in a queue. It lasts until both its waiter and its thread are done."""

    _key: Hashable
    _limit: int
    _granted: "Future[bool]" = field(default_factory=Future)
    _has_waiter: bool = True
    _has_thread: bool = False

    @contextlib.contextmanager
    def held_by_thread(self) -> Iterator[None]:
        """Keep the slot while this thread works, even if its waiter gives up."""
        with _lock:
            if not self._has_waiter:
                raise Aborted
            self._has_thread = True
        try:
            yield
        finally:
            with _lock:
                self._has_thread = False
                self._end_if_done(failed=False)

    def _end_if_done(self, *, failed: bool) -> None:
        if self._has_waiter or self._has_thread:
            return
        queue = _queues[self._key]
        (queue.running if self in queue.running else queue.waiting).remove(self)
        queue.admit(after_failure=failed)
        if not queue.running:
            del _queues[self._key]


@dataclass
class _Queue:
    running: list[Slot] = field(default_factory=list)
    waiting: deque[Slot] = field(default_factory=deque)

    def admit(self, *, after_failure: bool) -> None:
        while self.waiting and all(
            len(self.running) < slot._limit for slot in (self.waiting[0], *self.running)
        ):
            self.running.append(self.waiting.popleft())
            self.running[-1]._granted.set_result(after_failure)


@contextlib.asynccontextmanager
async def holding_slot(key: Hashable, limit: int, patience: float | None = None) -> AsyncIterator[Slot]:
    """Wait until fewer than ``limit`` calls with this ``key`` are running.

    :param patience: Seconds to wait behind calls that were given up on and have not ended.
    """
    slot, failed = Slot(key, limit), False
    with _lock:
        queue = _queues.setdefault(key, _Queue())
        queue.waiting.append(slot)
        queue.admit(after_failure=False)
    try:
        if not slot._granted.done():
            await _wait(slot, queue, patience)
        yield slot
    except Exception:
        failed = True
        await asyncio.sleep(0)  # After an instant failure, the step's other calls have yet to queue.
        raise
    finally:
        with _lock:
            slot._has_waiter = False
            slot._end_if_done(failed=failed)


async def _wait(slot: Slot, queue: _Queue, patience: float | None) -> None:
    granted, was_stuck = asyncio.wrap_future(slot._granted), False
    while not granted.done():
        is_stuck = not any(other._has_waiter for other in list(queue.running))
        if is_stuck and was_stuck:
            raise ManagedAgentTimeout(
                f"An earlier call on the same connection has not ended, {patience:g} s after it was given "
                "up on, so this one was not made. Try again later."
            )
        was_stuck = is_stuck
        await asyncio.wait([granted], timeout=patience)
    if granted.result():
        # The call before this one failed. If that ends the run, let the cancellation get here first.
        await asyncio.sleep(_CANCELLATION_SECONDS)
