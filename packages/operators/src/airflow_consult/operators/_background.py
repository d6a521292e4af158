"""The worker's two parts in a deferred consultation: starting the run, and collecting its answer."""

import contextlib
import logging
import time
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from airflow_consult.contract import (
    BoundManagedAgent,
    ManagedAgentRequest,
    ManagedAgentResponse,
    ManagedAgentTimeout,
    ManagedAgentTransientError,
    bucket_of,
)
from airflow_consult.contract.consumer import count, current_scope, record_duration
from airflow_consult.operators._events import error_of
from airflow_consult.operators._steps import Steps
from airflow_consult.operators._task_state import TaskState
from airflow_consult.operators._ticket import Ticket

log = logging.getLogger(__name__)

_PAUSES_BEFORE_FETCHING = (0, 1, 2, 4, 8)


class BackgroundConsultation:
    """One agent's background run, as a task sees it."""

    def __init__(self, agent: BoundManagedAgent, state: TaskState, steps: Steps) -> None:
        self._agent, self._state, self._steps = agent, state, steps

    def start(self, request: ManagedAgentRequest, seconds: float) -> Ticket | ManagedAgentResponse:
        """Return the ticket of an earlier try's run or of a new one, or an answer that is already there."""
        now = time.time()
        fingerprint = self._state.fingerprint(self._agent, request)
        started = self._reconnected(fingerprint)
        if isinstance(started, Ticket):
            return replace(started, deadline=now + seconds)
        if started is not None:
            return started
        with self._counting_failure(now):
            request = replace(request, timeout=seconds)
            started = self._steps.run(lambda: self._submit(request, now, now + seconds), self._agent.ref)
        if isinstance(started, ManagedAgentResponse):
            self._record("answered", now)
            return started
        with self._cancelling_on_failure(started):
            self._state.remember(started, fingerprint)
            self._steps.check()
        return started

    def collect(self, ticket: Ticket, event: Mapping[str, Any]) -> ManagedAgentResponse:
        """Return the answer of a run whose trigger has fired, or raise its error.

        The worker polls for itself, so that an error is raised as it is and not rebuilt from text.
        """
        with self._counting_failure(ticket.submitted_at):
            if event["outcome"] == "late":
                self._state.forget()
                raise ManagedAgentTimeout(
                    f"{self._agent.ref} did not answer by the task's deadline, so its run was cancelled. "
                    "Try again, or raise timeout."
                )
            with self._cancelling_on_failure(ticket):
                response = self._steps.run(lambda: self._fetch(ticket, event), self._agent.ref)
            if response is None:
                if not self._state.reaches_a_retry:
                    self._cancel(ticket)
                raise ManagedAgentTransientError(
                    f"{self._agent.ref} has answered, but this worker cannot reach it. Try again."
                )
        return self._finish(ticket, response)

    def _reconnected(self, fingerprint: str) -> Ticket | ManagedAgentResponse | None:
        if (remembered := self._state.recall()) is None:
            return None
        ticket, its_fingerprint = remembered
        if its_fingerprint != fingerprint:
            log.info("Cancelling the run of an earlier try, as the task has been cleared or changed since.")
            abandon(ticket, self._agent, self._state)
            return None
        try:
            with self._cancelling_on_failure(ticket):
                response = self._steps.run(lambda: self._agent.poll(ticket.run), self._agent.ref)
        except Exception as error:
            log.warning("The run of an earlier try gave no answer, so a new one is submitted: %s", error)
            return None
        log.info("Reconnected to the run of an earlier try: %s", ticket.run_ids)
        return ticket if response is None else self._finish(ticket, response)

    def _submit(
        self, request: ManagedAgentRequest, submitted_at: float, deadline: float
    ) -> Ticket | ManagedAgentResponse:
        run = self._agent.submit(request)
        if isinstance(run, ManagedAgentResponse):
            return run
        # A task killed at this very moment never gets the ticket.
        current_scope().release_later("the run", lambda: self._agent.cancel(run), only_on_failure=True)
        return Ticket.issue(self._agent, run, submitted_at=submitted_at, deadline=deadline)

    def _fetch(self, ticket: Ticket, event: Mapping[str, Any]) -> ManagedAgentResponse | None:
        for pause in _PAUSES_BEFORE_FETCHING:
            current_scope().sleep(pause)
            if response := self._agent.poll(ticket.run):
                return response
            if event["outcome"] == "failed":
                raise error_of(event)
        return None

    def _finish(self, ticket: Ticket, response: ManagedAgentResponse) -> ManagedAgentResponse:
        self._state.forget()
        self._agent.release(ticket.run)
        self._record("answered", ticket.submitted_at)
        return response

    def _cancel(self, ticket: Ticket) -> None:
        self._agent.cancel(ticket.run)
        self._state.forget()

    @contextlib.contextmanager
    def _cancelling_on_failure(self, ticket: Ticket) -> Iterator[None]:
        try:
            yield
        except BaseException:
            self._cancel(ticket)
            raise

    @contextlib.contextmanager
    def _counting_failure(self, since: float) -> Iterator[None]:
        try:
            yield
        except Exception as error:
            count("failed", platform=self._agent.ref.platform, bucket=bucket_of(error))
            self._record(bucket_of(error), since)
            raise

    def _record(self, outcome: str, since: float) -> None:
        record_duration(self._agent.ref.platform, outcome, time.time() - since)


def abandon(ticket: Ticket, declared: object, state: TaskState) -> None:
    """Cancel a remembered run whose answer nobody will collect. A failure is logged, not raised."""
    try:
        agent = ticket.build_agent(declared)
        with contextlib.suppress(Exception):
            agent.poll(ticket.run)  # Signing in could use up the short time that a cancellation gets.
        agent.cancel(ticket.run)
    except Exception as error:
        log.warning("Could not cancel the run %s: %s", ticket.run_ids, error)
    state.forget()
