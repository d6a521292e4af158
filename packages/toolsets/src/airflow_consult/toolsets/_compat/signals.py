"""Every Airflow: makes a task's timeout or kill end an agent run, which aborts the calls in flight.

Both arrive as signals on the main thread, and either could be lost. Airflow 3 answers
SIGTERM without raising anything. And an exception from a handler lands anywhere: asyncio logs and drops one
that lands in a callback, and may be left waiting for ever. So the exception is held, the run is cancelled in
good order, and the exception is raised as the run leaves the toolset.
"""

import asyncio
import signal
import threading
from types import FrameType
from typing import Any

_GRACE_SECONDS = 3.0  # Enough to release sessions.


class _Watch:
    """Stands in front of the signal handlers for as long as a toolset is in use on the main thread."""

    def __init__(self) -> None:
        self.tasks: list[asyncio.Task[Any] | None] = []
        self.interrupt: BaseException | None = None
        self._loop = asyncio.get_running_loop()
        self._handlers = {number: signal.getsignal(number) for number in (signal.SIGALRM, signal.SIGTERM)}
        for number, handler in self._handlers.items():
            if callable(handler) or (number, handler) == (signal.SIGTERM, signal.SIG_DFL):
                signal.signal(number, self._on_signal)

    def close(self) -> None:
        if self.interrupt:
            signal.setitimer(signal.ITIMER_REAL, 0)
        for number, handler in self._handlers.items():
            if signal.getsignal(number) == self._on_signal:
                signal.signal(number, handler)

    def _on_signal(self, number: int, frame: FrameType | None) -> None:
        if self.interrupt:  # The run has not ended: something blocks the loop, or ignores cancellation.
            raise self.interrupt
        try:
            if callable(handler := self._handlers[signal.Signals(number)]):
                handler(number, frame)
            if number == signal.SIGTERM:
                raise SystemExit(128 + number)  # Airflow fails the try, and retries it if the task allows.
        except BaseException as interrupt:
            if not self._loop.is_running():
                raise
            self.interrupt = interrupt
            self._loop.call_soon_threadsafe(self._cancel_runs)
            signal.signal(signal.SIGALRM, self._on_signal)
            signal.setitimer(signal.ITIMER_REAL, _GRACE_SECONDS, _GRACE_SECONDS)

    def _cancel_runs(self) -> None:
        for task in filter(None, set(self.tasks)):
            task.cancel()


_watches: dict[asyncio.AbstractEventLoop, _Watch] = {}


def start_watching() -> None:
    """Call when a run starts to use a toolset."""
    if threading.current_thread() is threading.main_thread():
        loop = asyncio.get_running_loop()
        if loop not in _watches:
            _watches[loop] = _Watch()
        _watches[loop].tasks.append(asyncio.current_task())


def stop_watching() -> None:
    """Call when the run is over. Raises the interrupt that ended it, if one did."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    if watch := _watches.get(loop):
        leaving = task if task in watch.tasks else watch.tasks[-1]
        watch.tasks.remove(leaving)
        if not watch.tasks:
            _watches.pop(loop).close()
        # Only from a run's last toolset: an exit stack that gets one exception twice loops for ever.
        if watch.interrupt and leaving not in watch.tasks:
            raise watch.interrupt
