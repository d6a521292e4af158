"""The base of a hook whose platform can run an agent in the background."""

from abc import abstractmethod
from collections.abc import Callable, Iterable, Mapping
from typing import Any, cast

from airflow_consult.contract._hook import BackgroundRunsMixin
from airflow_consult.contract._runtime.lifecycle import Ending, Lifecycle, Poll, with_backoff
from airflow_consult.contract._runtime.scope import Release
from airflow_consult.contract._runtime.threads import ThreadJob, release_now
from airflow_consult.contract._values import ManagedAgentRequest, ManagedAgentResponse, ManagedAgentRun
from airflow_consult.contract.adapter._exchange import Consultation, Exchange, OptionsT
from airflow_consult.contract.adapter._vendor import VendorHook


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
        life = Lifecycle(call.ref)
        run = self._submitted(call, lambda run: self._end(call, run, life.end()))
        if isinstance(run, ManagedAgentResponse):
            return run
        with life:
            self._follow(call, run, life, with_backoff(call.request.timeout or self.default_timeout))
        return cast(ManagedAgentResponse, life.response)

    def submit_agent(
        self, agent: str, request: ManagedAgentRequest
    ) -> ManagedAgentRun | ManagedAgentResponse:
        """Start a run, within the request's deadline."""
        call = self._consultation(agent, request)

        def submit() -> ManagedAgentRun | ManagedAgentResponse:
            # If the caller never gets the run, nobody else can end it.
            return self._submitted(call, lambda run: self._end(call, run, "cancel"), only_on_failure=True)

        return self._job(call, submit, call.request.timeout).result()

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

    def _submitted(
        self,
        call: Consultation[OptionsT],
        end: Callable[[ManagedAgentRun], None],
        only_on_failure: bool = False,
    ) -> ManagedAgentRun | ManagedAgentResponse:
        """Submit, and have ``end`` take over from the releases that the submission registered."""
        run = self.submit(call)
        if isinstance(run, ManagedAgentRun):
            call.scope.releases[:] = [Release("the run", lambda: end(run), only_on_failure)]
        return run

    def _follow(
        self, call: Exchange[OptionsT], run: ManagedAgentRun, life: Lifecycle, schedule: Iterable[Poll]
    ) -> None:
        for wait, limit in life.polls(schedule):
            call.scope.sleep(wait)
            poll = ThreadJob(lambda: self.poll(call, run), subject="The platform", timeout=limit)
            try:
                life.polled(poll.result_on_this_thread())
            except Exception as error:
                if call.run_ended or not life.survives(self._sorted(error, call) or error):
                    raise
            life.asked_to_wait(call.retry_after)
            call.retry_after = None

    def _end(self, call: Exchange[OptionsT], run: ManagedAgentRun, ending: Ending | None) -> None:
        call.run_cancelled = ending == "cancel"
        try:
            if call.run_cancelled:
                self.cancel(call, run)
        finally:
            self.release(call, run)
