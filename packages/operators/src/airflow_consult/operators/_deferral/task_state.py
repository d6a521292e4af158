"""Remembers a background run from one try of a task to the next, where Airflow has the task state store."""

import hashlib
import json
from collections.abc import Mapping
from typing import Any

from airflow_consult.contract import BoundManagedAgent, ManagedAgentRequest
from airflow_consult.operators._deferral.ticket import FORMAT, Ticket, check_format

_KEY = "managed_agent_run"


class TaskState:
    """A task's entry in the store. Without a store, it remembers nothing."""

    def __init__(self, context: Mapping[str, Any]) -> None:
        self._store, self._ti = context.get("task_state_store"), context["ti"]

    @property
    def reaches_a_retry(self) -> bool:
        """Whether another try would find the entry if this one failed."""
        return self._store is not None and self._ti.try_number <= self._ti.max_tries

    def fingerprint(self, agent: BoundManagedAgent, request: ManagedAgentRequest) -> str:
        """Return what is the same for a retry that asks the same, and for nothing else."""
        hook: Any = agent.hook
        # Clearing a task raises max_tries, and asks for a new answer.
        asked = [request.prompt, request.session_id, self._ti.max_tries]
        target = [type(hook).__name__, hook.settings(), agent.agent, dict(agent.options)]
        return hashlib.sha256(json.dumps([asked, target], sort_keys=True, default=repr).encode()).hexdigest()

    def recall(self) -> tuple[Ticket, str] | None:
        """Return the remembered run and its fingerprint."""
        if self._store is None or (entry := self._store.get(_KEY)) is None:
            return None
        check_format(entry)
        return Ticket.load(entry["ticket"]), entry["fingerprint"]

    def remember(self, ticket: Ticket, fingerprint: str) -> None:
        if self._store is not None:
            self._store.set(_KEY, {"format": FORMAT, "ticket": ticket.dump(), "fingerprint": fingerprint})

    def forget(self) -> None:
        if self._store is not None:
            self._store.delete(_KEY)
