"""Blocking work as a job: on a thread of its own, or on that of the job around it."""

import contextvars
import functools
import logging
import math
import threading
from collections.abc import Callable
from typing import Any, TypeVar

from airflow_consult.contract._compat.supervisor import lock_supervisor_channel
from airflow_consult.contract._runtime.jobs import RELEASE_SECONDS, Job, start_thread
from airflow_consult.contract._runtime.scope import Aborted, inside
from airflow_consult.contract._runtime.sockets import closing_sockets_on_abort

log = logging.getLogger(__name__)
T = TypeVar("T")


class ThreadJob(Job[T]):
    """Runs blocking work, and then its releases.

    An abort closes the work's socket, and lets it open no other. Work that is stuck elsewhere is left to
    end in its daemon thread.

    :param host_releases: On another job's thread, leave the releases to that job, which is about to end too.
    """

    def __init__(self, work: Callable[[], T], *, host_releases: bool = False, **settings: Any) -> None:
        super().__init__(**settings)
        self._work, self._host_releases = work, host_releases
        self._thread: int | None = None

    def result(self) -> T:
        """Wait for the result. The first job inside another shares its thread, if that risks no deadline."""
        if (host := self._host()) and host.inner_jobs == 1 and host.scope.deadline <= self._deadline:
            # With the host's error, this job's listeners can add what they know to a timeout.
            return self._run_on(host, on_abort=lambda: self.abort(host.error))
        return super().result()

    def result_on_this_thread(self) -> T:
        """Run a step of the current job, such as a poll. If it cannot be interrupted, it holds the job up."""
        host = self._host()
        return self._run_on(host, on_abort=self.abort) if host else super().result()

    def advance(self) -> float:
        if not self._has_started:
            lock_supervisor_channel()
            self._start(self.abort)
            self._finish_on_new_thread()
        return math.inf

    def _host(self) -> "ThreadJob[Any] | None":
        parent = self._parent
        return parent if isinstance(parent, ThreadJob) and parent._thread == threading.get_ident() else None

    def _run_on(self, host: "ThreadJob[Any]", on_abort: Callable[[], None]) -> T:
        self._is_awaited = False
        self._start(on_abort)
        if self._deadline < host.scope.deadline or not self._outer_scope:
            self._wake()  # The waiter has a new deadline to keep.
        self._run()
        releases = self.scope.releases
        # Never here and now: a slow release could make the host time out after its answer has come.
        if releases and not self._host_releases:
            self._is_awaited = True
            self._finish_on_new_thread()
        else:
            host.scope.releases += (
                [r._replace(only_on_failure=False) for r in releases] if self.error else releases
            )
            self._end()
        if self._outer_scope:
            self._outer_scope.check()
        return self.outcome()

    def _finish_on_new_thread(self) -> None:
        try:
            start_thread(functools.partial(contextvars.copy_context().run, self._finish))
        except RuntimeError:  # The process may start no more threads.
            self._end()
            raise

    def _run(self) -> None:
        self._thread = threading.get_ident()
        try:
            with inside(self.scope, self), closing_sockets_on_abort(self.scope):
                self.scope.check()
                value = self._work()
            self._settle(value, None)
        except BaseException as error:
            # An SDK's own timeout may fire a moment before the waiter's; both mean the deadline.
            if is_late := self.scope.expired:
                self._keep_deadlines()
            self.abort(Aborted() if is_late else error)

    def _finish(self) -> None:
        """Do the work, unless it has been done on the host's thread, and then the releases."""
        if self._thread is None:
            self._run()
        self._thread = threading.get_ident()
        try:
            with inside(self.scope, self):
                while releases := self.scope.releases:
                    release = releases[-1]  # Removed only afterwards: the waiter stays while any is listed.
                    if self.error or not release.only_on_failure:
                        release_now(release.what, self.subject, release.run)
                    releases.remove(release)
        finally:
            self._end()


def release_now(what: str, owner: object, release: Callable[[], object]) -> None:
    """Run ``release`` with a deadline of its own. A failure is logged, as it must cost no answer."""
    job = ThreadJob(release, subject="The platform", timeout=RELEASE_SECONDS, detached=True)
    try:
        job.result_on_this_thread()
    except Exception as error:
        log.warning("Could not release %s of %s: %s", what, owner, error)
