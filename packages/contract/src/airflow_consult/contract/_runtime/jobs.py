"""Work that can be waited for and aborted. Whoever waits keeps the deadlines, so no thread is a timer."""

import asyncio
import contextlib
import math
import queue
import threading
import time
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import Any, Generic, Self, TypeVar, cast

from airflow_consult.contract._errors import timed_out
from airflow_consult.contract._runtime.scope import Aborted, Scope, inside, running_scope

T = TypeVar("T")

RELEASE_SECONDS = 2.0
_UNWIND_SECONDS = 0.1
_LONGEST_SLEEP_SECONDS = 3600.0  # Timers cannot take infinity.

_running_job: ContextVar["Job[Any] | None"] = ContextVar("airflow_consult_job", default=None)


class _Tree:
    """An outermost job and the jobs inside it that have not ended, with whoever waits for any of them."""

    def __init__(self) -> None:
        self.jobs: dict[Job[Any], None] = {}  # In order, so that a job times out before those inside it.
        self.waiters: set[Callable[[], object]] = set()

    def wake(self) -> None:
        for wake in list(self.waiters):
            wake()

    def keep_deadlines(self) -> float:
        """Abort the jobs that are late, and return the next deadline."""
        return min([math.inf, *(job._keep_deadline() for job in list(self.jobs))])

    def wait(self, wake_times: Iterator[float]) -> None:
        """Sleep until each of these times, or until a job has news."""
        woken: queue.SimpleQueue[None] = queue.SimpleQueue()  # Unlike an Event, safe in a signal handler.
        with self._waiting(lambda: woken.put(None)):
            for wake_time in wake_times:
                with contextlib.suppress(queue.Empty):
                    woken.get(timeout=_seconds_until(wake_time))

    async def await_(self, wake_times: Iterator[float]) -> None:
        """Do as :meth:`wait` does, on the event loop."""
        loop, woken = asyncio.get_running_loop(), asyncio.Event()

        def wake() -> None:
            with contextlib.suppress(RuntimeError):  # The loop may have closed since.
                loop.call_soon_threadsafe(woken.set)

        with self._waiting(wake):
            for wake_time in wake_times:
                timer = loop.call_later(_seconds_until(wake_time), woken.set)
                try:
                    await woken.wait()
                finally:
                    timer.cancel()
                woken.clear()

    @contextlib.contextmanager
    def _waiting(self, wake: Callable[[], object]) -> Iterator[None]:
        self.waiters.add(wake)
        try:
            yield
        finally:
            self.waiters.discard(wake)

    def until_empty(self) -> Iterator[float]:
        while self.jobs:
            yield self.keep_deadlines()

    def until_released(self, since: float) -> Iterator[float]:
        """Yield wake times while threads unwind and release. Leave one that is stuck to another waiter."""
        while jobs := list(self.jobs):
            is_releasing = any(job.scope.releases for job in jobs)
            give_up = since + _UNWIND_SECONDS + (RELEASE_SECONDS if is_releasing else 0)
            if time.monotonic() >= give_up:
                start_thread(lambda: self.wait(self.until_empty()))
                return
            yield min(give_up, self.keep_deadlines())


class Job(Generic[T]):
    """Work with a deadline. It starts when it is waited for, and aborting it aborts the jobs inside it.

    :param subject: What is being waited for, to name in the timeout's message.
    :param timeout: Seconds until :class:`ManagedAgentTimeout`. ``None`` sets no deadline.
    :param detached: Go on even if the enclosing job is aborted or late, as a release must.
    """

    def __init__(self, *, subject: object, timeout: float | None = None, detached: bool = False) -> None:
        parent = _running_job.get()
        # A thread or a task can inherit the context of a job, and outlive it.
        has_ended = parent is not None and parent not in parent._tree.jobs
        self._parent: Job[Any] | None = None if has_ended else parent
        self._outer_scope = None if has_ended or detached else running_scope.get()
        self._tree: _Tree = self._parent._tree if self._parent else _Tree()
        self.subject, self._timeout = subject, timeout
        self._deadline = math.inf if timeout is None else time.monotonic() + timeout
        self.scope: Scope = Scope(timeout, self._outer_scope)
        self.error: BaseException | None = None
        self.is_done = False
        self._value: T | None = None
        self._has_started = False
        self._settling = threading.Lock()  # Taken once, by the first outcome.
        self._listeners: list[Callable[[BaseException | None], object]] = []
        self._link = contextlib.ExitStack()

    def on_outcome(self, listener: Callable[[BaseException | None], object]) -> Self:
        """Have ``listener`` see the job's error, or ``None``, before the waiter does."""
        self._listeners.append(listener)
        return self

    def result(self) -> T:
        """Wait for the job's result, or its error, and for what it releases."""
        try:
            self._tree.wait(self._until_done())
        finally:
            self.abort()
            # Only the outermost job waits for releases, so that a failover need not.
            if not self._parent:
                self._tree.wait(self._tree.until_released(time.monotonic()))
        return self.outcome()

    async def aresult(self) -> T:
        """Wait as :meth:`result` does, without blocking the event loop. Cancelling aborts the job."""
        import anyio  # Dag parsing should not pay for this import.

        try:
            await self._tree.await_(self._until_done())
        finally:
            self.abort()
            if not self._parent:
                with anyio.CancelScope(shield=True):
                    await self._await_releases(time.monotonic())
        return self.outcome()

    async def _await_releases(self, since: float) -> None:
        try:
            await self._tree.await_(self._tree.until_released(since))
        except asyncio.CancelledError:
            await self._await_releases(since)  # The process may end right after a cancellation.
            raise

    def outcome(self) -> T:
        """Return the result of a job that is done, or raise its error."""
        if self.error:
            raise self.error
        return cast(T, self._value)

    def abort(self, error: BaseException | None = None) -> None:
        """Stop the job, from any thread, unless it is done. The waiter gets ``error`` or :class:`Aborted`."""
        self._settle(None, error or Aborted())

    def advance(self) -> float:
        """Do whatever is due, without blocking, and return when more will be. Only the waiter calls it."""
        raise NotImplementedError

    def _until_done(self) -> Iterator[float]:
        while True:
            wake_time = min(self.advance(), self._tree.keep_deadlines())
            if self.is_done:
                return
            yield wake_time

    def _start(self, on_outer_abort: Callable[[], object]) -> None:
        self._has_started = True
        self._tree.jobs[self] = None
        if self._outer_scope:
            with contextlib.suppress(Aborted):
                self._link.enter_context(self._outer_scope.on_abort(on_outer_abort))

    def _settle(self, value: T | None, error: BaseException | None) -> None:
        if not self._settling.acquire(blocking=False):
            return
        self._value, self.error = value, error
        try:
            if error:
                self.scope.abort()
            while self._listeners:
                self._listeners.pop(0)(error)
        finally:
            self.is_done = True
            self._tree.wake()

    def _end(self) -> None:
        self._link.close()
        self._tree.jobs.pop(self, None)
        self._tree.wake()

    def _keep_deadline(self) -> float:
        if time.monotonic() >= self._deadline and not self._settling.locked():
            self.abort(timed_out(self.subject, self._timeout))
        return math.inf if self._settling.locked() else self._deadline

    @contextlib.contextmanager
    def _entered(self) -> Iterator[None]:
        """Put the jobs that are made in this block inside this one."""
        token = _running_job.set(self)
        try:
            with inside(self.scope):
                yield
        finally:
            _running_job.reset(token)


def start_thread(target: Callable[[], object]) -> None:
    threading.Thread(target=target, name="airflow-consult", daemon=True).start()


def _seconds_until(moment: float) -> float:
    return min(max(moment - time.monotonic(), 0), _LONGEST_SLEEP_SECONDS)
