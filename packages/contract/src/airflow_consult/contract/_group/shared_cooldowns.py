"""Cool-downs that all tasks see: one Airflow Variable for each agent and connection that is failing.

A Variable has no compare-and-set. A lost update costs one more wait for a failing agent, and no answer.
"""

import hashlib
import json
import logging
import threading
import time
from collections.abc import Sequence
from typing import Any

from airflow_consult.contract._client import describe
from airflow_consult.contract._compat.hooks import connection_id
from airflow_consult.contract._compat.variables import read_variable, write_variable
from airflow_consult.contract._errors import described
from airflow_consult.contract._group.cooldowns import Cooldowns
from airflow_consult.contract._hook import BoundManagedAgent
from airflow_consult.contract._runtime.forks import PerProcess
from airflow_consult.contract._runtime.jobs import Job
from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract._runtime.threads import ThreadJob
from airflow_consult.contract._wrappers import agent_behind

log = logging.getLogger(__name__)

_FORMAT = 1
_STORE = "The store of cool-downs"
_LONGEST_READ_SECONDS, _READ_EVERY_SECONDS, _REST_AFTER_FAILURE_SECONDS = 5.0, 1.0, 30.0
_LONGEST_PROBE_SECONDS = 3600.0


class SharedCooldowns(Cooldowns):
    """Reads the members' records before a call, and writes one when a member's health changes."""

    def __init__(self, seconds: float, members: Sequence[object]) -> None:
        super().__init__(seconds)
        self._members, self._next_read = members, 0.0
        self._store_lock = PerProcess(threading.Lock)
        # For each position, when it may be probed, in seconds since the epoch. None means that it is well.
        self._stored: dict[int, float | None] = {}
        self._unwritten: dict[int, float | None] = {}

    def __reduce__(self) -> tuple[Any, ...]:
        return SharedCooldowns, (self.seconds, self._members)

    def refresh(self, limit: float) -> Job[None] | None:
        if time.monotonic() < self._next_read:
            return None
        job = ThreadJob(self._read, subject=_STORE, timeout=min(limit, _LONGEST_READ_SECONDS))
        return job.on_outcome(self._rest_if_failed)

    def probe_started(self, position: int, limit: float) -> None:
        self._changed(position, min(limit, _LONGEST_PROBE_SECONDS))  # Or every task that starts now probes.

    def _changed(self, position: int, seconds: float | None) -> None:
        self._unwritten[position] = None if seconds is None else time.time() + seconds
        # As a release, it holds up no failover, and the task waits for it before it ends.
        job = ThreadJob(lambda: None, subject=_STORE, detached=True)
        job.scope.release_later("a record", lambda: self._write(position))
        try:
            job.advance()
        except RuntimeError as error:  # The process may start no more threads.
            log.warning("Could not share a cool-down: %s", error)

    def _read(self) -> None:
        with current_scope().holding(self._store_lock()):
            if time.monotonic() < self._next_read:  # Another call has just read them.
                return
            for position, member in enumerate(self._members):
                until = _until(read_variable(_key(member)))
                if until != self._stored.get(position) and position not in self._unwritten:
                    self._adopt(position, None if until is None else until - time.time())
                self._stored[position] = until
            self._next_read = time.monotonic() + _READ_EVERY_SECONDS

    def _rest_if_failed(self, error: BaseException | None) -> None:
        if isinstance(error, Exception):
            log.warning("Could not read the shared cool-downs: %s", described(error))
            self._next_read = time.monotonic() + _REST_AFTER_FAILURE_SECONDS

    def _write(self, position: int) -> None:
        with current_scope().holding(self._store_lock()):
            if position not in self._unwritten:  # A later change has been written in its place.
                return
            member, until = self._members[position], self._unwritten.pop(position)
            record = None if until is None else json.dumps({"format": _FORMAT, "until": until})
            try:
                write_variable(_key(member), record, f"{_identity(member)} is failing.")
                self._stored[position] = until
            except Exception as error:
                log.warning("Could not share a cool-down: %s", described(error))


def _identity(member: object) -> str:
    """Name the agent and its connection, alike in every group and whatever the options."""
    if agent := agent_behind(member):
        return repr(BoundManagedAgent(agent.hook, agent.agent))
    return " via ".join(filter(None, [describe(member), connection_id(getattr(member, "hook", None))]))


def _key(member: object) -> str:
    # A digest, as Airflow would mask a Variable whose name holds a word such as "token".
    return f"managed_agent_cooldown_{hashlib.sha256(_identity(member).encode()).hexdigest()[:20]}"


def _until(text: str | None) -> float | None:
    """Read a record. One that was edited by hand, or is in a later format, counts as none."""
    try:
        record = json.loads(text or "")
        return float(record["until"]) if record["format"] == _FORMAT else None
    except (ValueError, LookupError, TypeError):
        return None
