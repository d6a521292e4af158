"""The base of a hook whose platform can run an agent in the background."""

import logging
import time
from abc import abstractmethod
from collections.abc import Mapping
from typing import Any

from airflow_consult.contract._call import Call, release_now
from airflow_consult.contract._errors import ManagedAgentTimeout, bucket_of
from airflow_consult.contract._hook import BackgroundRunsMixin
from airflow_consult.contract._values import ManagedAgentRequest, ManagedAgentResponse, ManagedAgentRun
from airflow_consult.contract.adapter._exchange import Consultation, Exchange, OptionsT
from airflow_consult.contract.adapter._vendor import VendorHook

log = logging.getLogger(__name__)

_POLL_TIMEOUT_SECONDS = 60.0
_POLL_SHARE_OF_DEADLINE = 0.25
_FIRST_PAUSE_SECONDS = 0.02
_LONGEST_PAUSE_SECONDS = 2.0


class BackgroundVendorHook(VendorHook[OptionsT], BackgroundRunsMixin):
    """A :class:`VendorHook` that also implements :meth:`submit`, :meth:`poll` and :meth:`cancel`."""

    @abstractmethod
    def submit(self, call: Consultation[OptionsT]) -> ManagedAgentRun | ManagedAgentResponse:
        """Start the run without waiting for it, or return the answer if it came at once.

        Once a run is returned, :meth:`release` takes over from anything given to ``call.release_later``.
        """

    @abstractmethod
    def poll(self, call: Exchange[OptionsT], run: ManagedAgentRun) -> ManagedAgentResponse | None:
        """Return the answer, or ``None`` while the run goes on. Change nothing on the platform.

        A transient error is logged and the poll tried again, unless ``call.run_ended`` has been set.
        """

    @abstractmethod
    def cancel(self, call: Exchange[OptionsT], run: ManagedAgentRun) -> None:
        """Stop the run. One that is already over is no error."""

    def release(self, call: Exchange[OptionsT], run: ManagedAgentRun) -> None:
        """Release what :meth:`submit` opened for this run alone. By default there is nothing."""

    def consult(self, call: Consultation[OptionsT]) -> ManagedAgentResponse:
        """Submit and poll. Override it where the platform can also answer in one request."""
        run = self._submitted(call)
        if isinstance(run, ManagedAgentResponse):
            return run
        response = self._awaited(call, run)
        call.scope.releases.clear()
        if type(self).release is not BackgroundVendorHook.release:
            call.release_later("the run", lambda: self.release(call, run))
        return response

    def submit_agent(
        self, agent: str, request: ManagedAgentRequest
    ) -> ManagedAgentRun | ManagedAgentResponse:
        """Start a run, within the request's deadline."""
        call = self._consultation(agent, request)
        return self._run(call, lambda: self._submitted(call), call.request.timeout)

    def poll_agent(
        self, agent: str, run: ManagedAgentRun, options: Mapping[str, Any]
    ) -> ManagedAgentResponse | None:
        """Return the answer, or ``None`` while the run goes on or the platform is briefly out of reach."""
        call = Exchange(agent, *self._checked(agent, options))
        try:
            return self._run(call, lambda: self.poll(call, run), _POLL_TIMEOUT_SECONDS)
        except Exception as error:
            if not _is_worth_another_poll(error, call):
                raise
            return None

    def end_agent_run(
        self, agent: str, run: ManagedAgentRun, options: Mapping[str, Any], *, cancel: bool
    ) -> None:
        """Release what the run opened, cancelling it first if asked. A failure is logged, not raised."""
        call = Exchange(agent, *self._checked(agent, options))
        release_now("the run", call.ref, lambda: self._end(call, run) if cancel else self.release(call, run))

    def _submitted(self, call: Consultation[OptionsT]) -> ManagedAgentRun | ManagedAgentResponse:
        run = self.submit(call)
        if isinstance(run, ManagedAgentRun):
            # If the waiter never gets the run, nobody else can end it.
            call.scope.releases.clear()
            call.scope.release_later("the run", lambda: self._end(call, run), only_on_failure=True)
        return run

    def _awaited(self, call: Consultation[OptionsT], run: ManagedAgentRun) -> ManagedAgentResponse:
        """Poll until there is an answer. A poll that stalls is given up long before the deadline."""
        deadline = call.request.timeout or self.default_timeout
        bound = min(deadline * _POLL_SHARE_OF_DEADLINE, _POLL_TIMEOUT_SECONDS)
        pause = _FIRST_PAUSE_SECONDS

        def keep_polling() -> ManagedAgentResponse:
            nonlocal pause
            while True:
                wait, call.retry_after = max(pause, call.retry_after or 0), None
                pause = min(pause * 1.5, _LONGEST_PAUSE_SECONDS)
                # Moving one call's deadline on is far cheaper than starting a thread for each poll.
                call.scope.deadline = time.monotonic() + wait + bound
                call.scope.sleep(wait)
                if response := self.poll(call, run):
                    return response

        while True:
            try:
                return Call(keep_polling, subject="The platform", timeout=bound).result()
            except Exception as error:
                call.scope.check()
                if not _is_worth_another_poll(self._sorted(error, call) or error, call):
                    raise
                if isinstance(error, ManagedAgentTimeout):
                    bound *= 2  # It may have been slow, as a large answer is, and not stalled.

    def _end(self, call: Exchange[OptionsT], run: ManagedAgentRun) -> None:
        try:
            self.cancel(call, run)
        finally:
            self.release(call, run)


def _is_worth_another_poll(error: Exception, call: Exchange[Any]) -> bool:
    if call.run_ended or bucket_of(error) != "transient":
        return False
    log.warning("A poll of %s failed and will be repeated: %s: %s", call.ref, type(error).__name__, error)
    return True
