"""The one trigger for every platform with background runs."""

import asyncio
import contextlib
import functools
import time
from collections.abc import AsyncIterator, Mapping
from typing import Any

import anyio
from airflow.triggers.base import BaseTrigger, TriggerEvent

from airflow_consult.operators import _events
from airflow_consult.operators._pollers import Poller
from airflow_consult.operators._ticket import Ticket
from airflow_consult.operators._triggerer import REPORTS_KILLS, route_lookups_through_loop, task_state

# A triggerer that was down may find the deadline past and the answer there, and has yet to sign in.
_FIRST_LOOK_SECONDS = 30.0
_LAST_LOOK_SECONDS = 1.0
# A scheduler can fail a task that is queued again before it has heard that the deferring worker left.
_HANDOVER_SECONDS = 5.0
_RESUMING_STATES = ("scheduled", "queued", "running")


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
        route_lookups_through_loop()
        handed_over = time.monotonic() + min(self._poll_interval, _HANDOVER_SECONDS)
        try:
            try:
                event = await self._outcome()
            except Exception as error:
                event = _events.failed(error)
            await asyncio.sleep(handed_over - time.monotonic())
        except asyncio.CancelledError:
            # Older releases cancel a trigger alike for a cleared task and for their own shutdown.
            if not REPORTS_KILLS and await self._is_abandoned():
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
    def _poller(self) -> Poller:
        return Poller.of(self._ticket)

    async def _outcome(self) -> Mapping[str, Any]:
        ticket, allowance = self._ticket, _FIRST_LOOK_SECONDS
        while True:
            with anyio.move_on_after(max(ticket.seconds_left, allowance)):
                if await self._poller.has_answered(ticket):
                    return _events.ANSWERED
            if ticket.seconds_left <= 0:
                await self._poller.cancel(ticket)
                return _events.LATE
            allowance = _LAST_LOOK_SECONDS
            await asyncio.sleep(min(self._poll_interval, ticket.seconds_left))

    async def _is_abandoned(self) -> bool:
        try:
            state = await task_state(self)
        except Exception as error:
            self.log.info("Leaving the run going, as the state of its task is unknown: %r", error)
            return False
        if state in _RESUMING_STATES:
            # Another triggerer may have taken over and fired, and then the task is about to fetch the answer.
            with anyio.move_on_after(_LAST_LOOK_SECONDS), contextlib.suppress(Exception):
                return not await self._poller.has_answered(self._ticket)
        return state != "deferred"
