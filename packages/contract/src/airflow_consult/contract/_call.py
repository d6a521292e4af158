"""Runs blocking work in a thread of its own, so that whoever waits for it can keep a deadline."""

import asyncio
import contextlib
import contextvars
import logging
import math
import threading
import time
from collections.abc import Callable, Collection, Iterator
from concurrent import futures
from typing import Any, Generic, TypeVar

from airflow_consult.contract._errors import ManagedAgentTimeout
from airflow_consult.contract._scope import Aborted, Scope, running_scope
from airflow_consult.contract._sockets import closing_sockets_on_abort
from airflow_consult.contract._supervisor import lock_supervisor_channel

log = logging.getLogger(__name__)
T = TypeVar("T")

RELEASE_SECONDS = 2.0
_UNWIND_SECONDS = 0.1
_LONGEST_WAIT_SECONDS = 3600.0  # Timers cannot take infinity.

_running_call: contextvars.ContextVar["Call[Any] | None"] = contextvars.ContextVar(
    "airflow_consult_call", default=None
)


class Call(Generic[T]):
    """Blocking work, started at once in its own thread.

    The waiter keeps the deadline. When it passes, or the waiter is cancelled or interrupted, the work's
    socket is closed, calls nested in it are aborted too, and it may open no new connection. Work that is
    stuck elsewhere is left to end in its daemon thread.

    :param subject: What is being waited for, to name in the timeout's message.
    :param timeout: Seconds until :class:`ManagedAgentTimeout`. ``None`` sets no deadline.
    """

    def __init__(self, work: Callable[[], T], *, subject: object, timeout: float | None = None) -> None:
        parent = _running_call.get()
        self._parent = parent if parent and not parent._ended.done() else None
        self._subject, self._timeout = subject, timeout
        self._scope: Scope = Scope(timeout, self._parent._scope if self._parent else None)
        self._outcome: futures.Future[T] = futures.Future()
        self._ended: futures.Future[None] = futures.Future()
        # The outermost call waits for every release, so a failover need not wait for the last member's.
        self._unfinished: set[Call[Any]] = self._parent._unfinished if self._parent else set()
        self._unfinished.add(self)
        lock_supervisor_channel()
        thread = threading.Thread(
            target=contextvars.copy_context().run, args=(self._run, work), name="airflow-consult", daemon=True
        )
        with self._aborting_on_interrupt():
            thread.start()

    def result(self) -> T:
        """Wait for the work's result, or its error, and for what it releases."""
        try:
            with self._aborting_on_interrupt():
                first_finished([self])
        finally:
            for ended, seconds in self._loose_ends():
                futures.wait([ended], seconds)
        return self._outcome.result()

    async def aresult(self) -> T:
        """Wait as :meth:`result` does, without blocking the event loop. Cancelling aborts the work."""
        import anyio  # Dag parsing should not pay for this import.

        try:
            with self._aborting_on_interrupt():
                while not self._settled():
                    await _until_done(self._outcome, self._scope.deadline - time.monotonic())
        finally:
            with anyio.CancelScope(shield=True):
                await self._await_loose_ends()
        return self._outcome.result()

    async def _await_loose_ends(self) -> None:
        """Put off a cancellation until the releases are done, as the process may end right after it."""
        cancelled = None
        for ended, seconds in self._loose_ends():
            give_up = time.monotonic() + seconds
            while not ended.done() and time.monotonic() < give_up:
                try:
                    await _until_done(ended, give_up - time.monotonic())
                except asyncio.CancelledError as error:
                    cancelled = error
        if cancelled:
            raise cancelled

    def abort(self, error: BaseException | None = None) -> None:
        """Stop the work, from any thread. The waiter gets ``error``, or else :class:`Aborted`."""
        with contextlib.suppress(futures.InvalidStateError):
            self._outcome.set_exception(error or Aborted())
            self._scope.abort()

    def _settled(self) -> bool:
        """Tell whether there is an outcome, making one of a missed deadline."""
        if not self._outcome.done() and time.monotonic() >= self._scope.deadline:
            self.abort(
                ManagedAgentTimeout(
                    f"{self._subject} did not answer within {self._timeout:g} s. "
                    "Try again, or allow it more time."
                )
            )
        return self._outcome.done()

    @contextlib.contextmanager
    def _aborting_on_interrupt(self) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self.abort()
            raise

    def _loose_ends(self) -> Iterator[tuple["futures.Future[None]", float]]:
        """Yield each thread's end that is worth waiting for, and for how long."""
        if self._parent:
            return
        start = time.monotonic()
        for call in list(self._unfinished):
            yield call._ended, start + _UNWIND_SECONDS - time.monotonic()
            if call._scope.releases:
                yield call._ended, start + _UNWIND_SECONDS + RELEASE_SECONDS - time.monotonic()

    def _run(self, work: Callable[[], T]) -> None:
        _running_call.set(self)
        running_scope.set(self._scope)
        try:
            with (
                self._parent._scope.on_abort(self.abort) if self._parent else contextlib.nullcontext(),
                closing_sockets_on_abort(self._scope),
            ):
                value = work()
            with contextlib.suppress(futures.InvalidStateError):
                self._outcome.set_result(value)
        except BaseException as error:
            # An SDK's own timeout may fire a moment before the waiter's; both mean the deadline.
            if not self._settled():
                self.abort(Aborted() if self._scope.expired else error)
        finally:
            self._release()
            self._unfinished.discard(self)
            self._ended.set_result(None)

    def _release(self) -> None:
        _running_call.set(None)  # A release outlives the call that it belongs to.
        for release in reversed(self._scope.releases):
            if self._outcome.exception() or not release.only_on_failure:
                release_now(release.what, self._subject, release.run)


def release_now(what: str, owner: object, release: Callable[[], object]) -> None:
    """Run ``release`` with a deadline of its own. A failure is logged, as it must cost no answer."""
    try:
        Call(release, subject="The platform", timeout=RELEASE_SECONDS).result()
    except Exception as error:
        log.warning("Could not release %s of %s: %s", what, owner, error)


def first_finished(calls: Collection[Call[T]], timeout: float | None = None) -> Call[T] | None:
    """Keep the deadlines of ``calls`` until one has an outcome, or ``timeout`` seconds have passed."""
    give_up = time.monotonic() + (math.inf if timeout is None else timeout)
    while True:
        for call in calls:
            if call._settled():
                return call
        now = time.monotonic()
        if now >= give_up:
            return None
        wake = min(give_up, *(call._scope.deadline for call in calls))
        futures.wait(
            [call._outcome for call in calls], min(wake - now, _LONGEST_WAIT_SECONDS), futures.FIRST_COMPLETED
        )


async def _until_done(future: "futures.Future[Any]", seconds: float) -> None:
    if future.done():
        return
    loop = asyncio.get_running_loop()
    done = asyncio.Event()

    def wake(_: object) -> None:
        with contextlib.suppress(RuntimeError):  # The loop may have closed since.
            loop.call_soon_threadsafe(done.set)

    future.add_done_callback(wake)
    timer = loop.call_later(min(seconds, _LONGEST_WAIT_SECONDS), done.set)
    try:
        await done.wait()
    finally:
        timer.cancel()
