"""The base of a hook whose platform can run an agent in the background."""

from abc import abstractmethod
from collections.abc import Mapping
from typing import Any, cast

from airflow_consult.contract._hook import BackgroundRunsMixin, Submitted
from airflow_consult.contract._runtime.lifecycle import Ending, Lifecycle, Poll, with_backoff
from airflow_consult.contract._runtime.threads import ThreadJob, release_now
from airflow_consult.contract._values import ManagedAgentRequest, ManagedAgentResponse, ManagedAgentRun
from airflow_consult.contract.adapter._exchange import Consultation, Exchange, OptionsT
from airflow_consult.contract.adapter._vendor import VendorHook


class BackgroundVendorHook(VendorHook[OptionsT], BackgroundRunsMixin):
    """A :class:`VendorHook` that also implements :meth:`submit`, :meth:`poll` and :meth:`cancel`."""

    @abstractmethod
    def submit(self, call: Consultation[OptionsT]) -> Submitted:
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
        life = Lifecycle(call.ref)
        if isinstance(run := self._submitted(call, life), ManagedAgentResponse):
            return run
        for wait, limit in life.polls(with_backoff(call.request.timeout or self.default_timeout)):
            call.scope.sleep(max(wait, call.retry_after or 0))
            call.retry_after = None
            poll = ThreadJob(lambda: self.poll(call, run), subject="The platform", timeout=limit)
            try:
                life.polled(poll.result_on_this_thread())
            except Exception as error:
                if call.run_ended or not life.survives(self._sorted(error, call) or error):
                    raise
        return cast(ManagedAgentResponse, life.response)

    def submit_agent(self, agent: str, request: ManagedAgentRequest) -> Submitted:
        """Start a run, within the request's deadline."""
        call = self._consultation(agent, request)
        return self._job(call, lambda: self._submitted(call, None), call.request.timeout).result()

    def poll_agent(
        self, agent: str, run: ManagedAgentRun, options: Mapping[str, Any]
    ) -> ManagedAgentResponse | None:
        """Return the answer, or ``None`` while the run goes on or the platform is briefly out of reach."""
        call = Exchange(agent, *self._checked(agent, options))
        try:
            return self._job(call, lambda: self.poll(call, run), Poll().limit).result_on_this_thread()
        except Exception as error:
            if call.run_ended or not Lifecycle(call.ref).survives(error):
                raise
            return None

    def end_agent_run(
        self, agent: str, run: ManagedAgentRun, options: Mapping[str, Any], *, cancel: bool
    ) -> None:
        """Release what the run opened, cancelling it first if asked. A failure is logged, not raised."""
        call = Exchange(agent, *self._checked(agent, options))
        release_now("the run", call.ref, lambda: self._end(call, run, "cancel" if cancel else "release"))

    def _submitted(self, call: Consultation[OptionsT], life: Lifecycle | None) -> Submitted:
        """Submit, and arrange to end the run: as ``life`` says, or else only if the caller never gets it."""
        if isinstance(run := self.submit(call), ManagedAgentRun):
            call.scope.releases.clear()
            end = life.end if life else lambda: None
            call.release_later("the run", lambda: self._end(call, run, end()), only_on_failure=not life)
        return run

    def _end(self, call: Exchange[OptionsT], run: ManagedAgentRun, ending: Ending | None) -> None:
        call.run_cancelled = ending != "release"  # Nobody else will follow a run that is still working.
        try:
            if call.run_cancelled:
                self.cancel(call, run)
        finally:
            self.release(call, run)


class DelegatingVendorHook(BackgroundVendorHook[OptionsT]):
    """A hook that leaves its requests to an object that it imports at the first call, not with a Dag."""

    @abstractmethod
    def delegate(self, call: Exchange[OptionsT]) -> Any:
        """Return an object with ``submit(call)``, ``poll(run)``, ``cancel(run)`` and ``release(run)``.

        It has ``consult(call)`` too if the platform can answer in one request.
        """

    def consult(self, call: Consultation[OptionsT]) -> ManagedAgentResponse:
        return getattr(self.delegate(call), "consult", super().consult)(call)

    def submit(self, call: Consultation[OptionsT]) -> Submitted:
        return cast(Submitted, self.delegate(call).submit(call))

    def poll(self, call: Exchange[OptionsT], run: ManagedAgentRun) -> ManagedAgentResponse | None:
        return cast(ManagedAgentResponse | None, self.delegate(call).poll(run))

    def cancel(self, call: Exchange[OptionsT], run: ManagedAgentRun) -> None:
        self.delegate(call).cancel(run)

    def release(self, call: Exchange[OptionsT], run: ManagedAgentRun) -> None:
        self.delegate(call).release(run)
