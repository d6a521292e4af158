"""Makes sure that a task's timeout or kill ends an agent run, which aborts the calls in flight.

Both arrive as signals on the main thread, and either could be lost. Airflow 3 answers SIGTERM without
raising anything; and when a handler does raise inside one of the event loop's callbacks, asyncio logs the
exception and carries on.
"""

import asyncio
import signal
import threading
from types import FrameType
from typing import Any


class _Watch:
    """Stands between the process and its signals for as long as a toolset is in use on the main thread."""

    def __init__(self) -> None:
        self.tasks: list[asyncio.Task[Any] | None] = []
        self.lost: BaseException | None = None
        self._loop = asyncio.get_running_loop()
        self._loop_handler = self._loop.get_exception_handler()
        self._term_handler = signal.getsignal(signal.SIGTERM)
        self._loop.set_exception_handler(self._on_loop_error)
        if self._term_handler not in (None, signal.SIG_IGN):
            signal.signal(signal.SIGTERM, self._on_term)

    def close(self) -> None:
        if self._loop.get_exception_handler() == self._on_loop_error:
            self._loop.set_exception_handler(self._loop_handler)
        if signal.getsignal(signal.SIGTERM) == self._on_term:
            signal.signal(signal.SIGTERM, self._term_handler)

    def _on_term(self, number: int, frame: FrameType | None) -> None:
        if callable(self._term_handler):
            self._term_handler(number, frame)
        raise SystemExit(128 + number)  # Airflow fails the try, and retries it if the task allows.

    def _on_loop_error(self, loop: asyncio.AbstractEventLoop, context: dict[str, Any]) -> None:
        error = context.get("exception")
        if "handle" in context and not isinstance(error, Exception | asyncio.CancelledError | None):
            self.lost = error
            for task in filter(None, set(self.tasks)):
                task.cancel()
        elif self._loop_handler:
            self._loop_handler(loop, context)
        else:
            loop.default_exception_handler(context)


_watches: dict[asyncio.AbstractEventLoop, _Watch] = {}


def start_watching() -> None:
    """Call when a run starts to use a toolset."""
    if threading.current_thread() is threading.main_thread():
        loop = asyncio.get_running_loop()
        if loop not in _watches:
            _watches[loop] = _Watch()
        _watches[loop].tasks.append(asyncio.current_task())


def stop_watching() -> None:
    """Call when the run is over. Raises the interrupt that ended it, if asyncio had dropped that."""
    loop, task = asyncio.get_running_loop(), asyncio.current_task()
    if watch := _watches.get(loop):
        watch.tasks.remove(task if task in watch.tasks else watch.tasks[-1])
        if not watch.tasks:
            _watches.pop(loop).close()
        if watch.lost:
            raise watch.lost
