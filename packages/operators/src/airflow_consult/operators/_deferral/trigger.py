"""The triggerer's part: one trigger for every platform, and the hooks and threads that triggers share."""

import asyncio
import contextlib
import functools
import json
import logging
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any, ClassVar
from weakref import WeakValueDictionary

import anyio
from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_consult.contract import BackgroundRunsMixin
from airflow_consult.contract._runtime.lifecycle import LATE_POLL_SECONDS, Lifecycle, at_intervals
from airflow_consult.contract._runtime.threads import ThreadJob
from airflow_consult.contract.adapter import Shared
from airflow_consult.operators import _compat
from airflow_consult.operators._deferral.stored import ANSWERED, LATE, Ticket, failure_event

log = logging.getLogger(__name__)

_RESUMING_STATES = ("scheduled", "queued", "running")
_THREADS = 8
# After so long without access, a worker looks at the run. The triggerer may lack the connection for good.
_REFUSED_SECONDS = 60.0
# A triggerer runs for weeks, and a hook reads its connection once.
_HOOK_LIFETIME_SECONDS = 300.0


class ManagedAgentTrigger(BaseTrigger):
    """Waits for a background run to end, and cancels it at its deadline. ``ManagedAgentOperator`` makes it.

    :param ticket: The ids of the hook, the agent and the run, and the deadline.
    :param poll_interval: Seconds between polls.
    """

    def __init__(self, *, ticket: Mapping[str, Any], poll_interval: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._ticket = Ticket.load(ticket)
        self._poll_interval = poll_interval

    def serialize(self) -> tuple[str, dict[str, Any]]:
        """Return the public path of this class, and its arguments."""
        arguments = {"ticket": self._ticket.dump(), "poll_interval": self._poll_interval}
        return "airflow_consult.operators.ManagedAgentTrigger", arguments

    async def run(self) -> AsyncIterator[TriggerEvent]:
        """Fire once, when the run has answered, failed or been cancelled for lateness."""
        _compat.route_lookups_through_loop()
        handed_over = time.monotonic() + min(self._poll_interval, _compat.HANDOVER_SECONDS)
        try:
            try:
                event = await self._outcome()
            except Exception as error:
                event = failure_event(error)
            await asyncio.sleep(handed_over - time.monotonic())
        except asyncio.CancelledError:
            if not _compat.REPORTS_KILLS and await self._is_abandoned():
                await self.on_kill()
            raise
        # "airflow dags test" can drop a deferral's own keyword arguments, so the ticket returns this way.
        payload = {**event, "ticket": self._ticket.dump()}
        yield TriggerEvent(payload)  # type: ignore[no-untyped-call]

    async def on_kill(self) -> None:
        """Cancel the run, as its task was cleared or marked failed or successful."""
        self.log.info("Cancelling the run %s, as its task no longer waits for it.", self._ticket.run_ids)
        await self._poller.cancel(self._ticket)

    @functools.cached_property
    def _poller(self) -> "Poller":
        return Poller.of(self._ticket)

    async def _outcome(self) -> Mapping[str, Any]:
        ticket, interval = self._ticket, self._poll_interval
        life = Lifecycle(ticket.agent, most_refusals=_REFUSED_SECONDS / interval)
        for wait, limit in life.polls(at_intervals(interval, ticket.deadline)):
            await asyncio.sleep(min(wait, ticket.seconds_left))  # A Retry-After may reach past the deadline.
            with anyio.move_on_after(
                min(limit, max(ticket.seconds_left, LATE_POLL_SECONDS)) if wait else limit
            ):
                await self._poller.poll(ticket, life)
        if life.response:
            return ANSWERED
        if life.refusal:  # The run may well have answered, and a cancellation would be refused too.
            return failure_event(life.refusal)
        await self._poller.cancel(ticket)
        return LATE

    async def _is_abandoned(self) -> bool:
        try:
            state = await _compat.task_state(self)
        except Exception as error:
            self.log.info("Leaving the run going, as the state of its task is unknown: %r", error)
            return False
        if state in _RESUMING_STATES:
            # Another triggerer may have taken over and fired, and then the task is about to fetch the answer.
            with anyio.move_on_after(LATE_POLL_SECONDS), contextlib.suppress(Exception):
                await self._poller.poll(self._ticket, life := Lifecycle(self._ticket.agent))
                return not (life.response or life.refusal)
        return state != "deferred"


class Poller:
    """Polls and cancels the runs of one hook off the event loop. It lasts while a trigger holds it.

    Each hook has threads of its own, so a platform that hangs delays no other, and cancellations have
    theirs, so hung polls do not delay them.
    """

    _shared: ClassVar["WeakValueDictionary[object, Poller]"] = WeakValueDictionary()

    def __init__(self) -> None:
        self._polls, self._cancellations = asyncio.Semaphore(_THREADS), asyncio.Semaphore(_THREADS)
        self._renew_hook()

    @classmethod
    def of(cls, ticket: Ticket) -> "Poller":
        key = (asyncio.get_running_loop(), ticket.hook, json.dumps(ticket.settings, sort_keys=True))
        return cls._shared.setdefault(key, cls())

    async def poll(self, ticket: Ticket, life: Lifecycle) -> None:
        """Poll once, and record it in ``life``. An error means that polling again would be of no use."""

        def poll() -> None:
            # Through the hook, since the bound agent would count tokens that the worker counts again.
            hook = self._hook.get(ticket.build_hook)
            life.poll_with(lambda: hook.poll_agent(ticket.agent, ticket.run, ticket.options))

        async with self._polls:
            if time.monotonic() >= self._hook_expires:
                self._renew_hook()
            hook = self._hook
            try:
                await ThreadJob(poll, subject=ticket.agent).aresult()
            except Exception:
                if self._hook is hook:  # The connection may have changed since the hook read it.
                    self._renew_hook()
                await ThreadJob(poll, subject=ticket.agent).aresult()

    async def cancel(self, ticket: Ticket) -> None:
        """Cancel the run and release what it opened. A failure is logged, not raised."""

        def cancel() -> None:
            hook = self._hook.get(ticket.build_hook)
            hook.end_agent_run(ticket.agent, ticket.run, ticket.options, cancel=True)

        try:
            async with self._cancellations:
                await ThreadJob(cancel, subject=ticket.agent).aresult()
        except Exception as error:
            log.warning("Could not cancel the run %s: %s", ticket.run_ids, error)

    def _renew_hook(self) -> None:
        self._hook = Shared[BackgroundRunsMixin]()
        self._hook_expires = time.monotonic() + _HOOK_LIFETIME_SECONDS
