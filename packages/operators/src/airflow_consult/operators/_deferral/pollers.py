"""What the triggers in one triggerer share: a hook for each connection, and a few threads for it."""

import asyncio
import json
import logging
import time
from collections.abc import Callable
from typing import ClassVar, TypeVar
from weakref import WeakValueDictionary

from airflow_consult.contract import BackgroundRunsMixin, ManagedAgentResponse
from airflow_consult.contract._runtime.threads import ThreadJob
from airflow_consult.operators._deferral.stored import Ticket

log = logging.getLogger(__name__)
T = TypeVar("T")

_THREADS = 8
# A triggerer runs for weeks, and a hook reads its connection once.
_HOOK_LIFETIME_SECONDS = 300.0


class Poller:
    """Polls and cancels the runs of one hook off the event loop. It lasts while a trigger holds it.

    Each hook has threads of its own, so a platform that hangs delays no other, and cancellations have
    theirs, so hung polls do not delay them.
    """

    _shared: ClassVar["WeakValueDictionary[object, Poller]"] = WeakValueDictionary()

    def __init__(self) -> None:
        self._polls, self._cancellations = asyncio.Semaphore(_THREADS), asyncio.Semaphore(_THREADS)
        self._building = asyncio.Lock()
        self._hook: BackgroundRunsMixin
        self._hook_expires = 0.0

    @classmethod
    def of(cls, ticket: Ticket) -> "Poller":
        """Return the poller for the ticket's hook."""
        key = (asyncio.get_running_loop(), ticket.hook, json.dumps(ticket.settings, sort_keys=True))
        return cls._shared.setdefault(key, cls())

    async def poll(self, ticket: Ticket) -> ManagedAgentResponse | None:
        """Poll once. An error means that the run will give no answer."""

        def poll() -> ManagedAgentResponse | None:
            # Through the hook, since the bound agent would count tokens that the worker counts again.
            return self._hook.poll_agent(ticket.agent, ticket.run, ticket.options)

        async with self._polls:
            await self._renew(ticket, unless=lambda: time.monotonic() < self._hook_expires)
            hook = self._hook
            try:
                return await _off_loop(poll)
            except Exception:
                # The connection may have changed since the hook read it.
                await self._renew(ticket, unless=lambda: self._hook is not hook)
                return await _off_loop(poll)

    async def cancel(self, ticket: Ticket) -> None:
        """Cancel the run and release what it opened. A failure is logged, not raised."""
        try:
            async with self._cancellations:
                await self._renew(ticket, unless=lambda: self._hook_expires > 0)
                await _off_loop(
                    lambda: self._hook.end_agent_run(ticket.agent, ticket.run, ticket.options, cancel=True)
                )
        except Exception as error:
            log.warning("Could not cancel the run %s: %s", ticket.run_ids, error)

    async def _renew(self, ticket: Ticket, *, unless: Callable[[], bool]) -> None:
        async with self._building:
            if not unless():
                self._hook = await _off_loop(ticket.build_hook)
                self._hook_expires = time.monotonic() + _HOOK_LIFETIME_SECONDS


async def _off_loop(work: Callable[[], T]) -> T:
    return await ThreadJob(work, subject="The platform").aresult()
