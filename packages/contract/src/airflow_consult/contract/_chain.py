"""One request's way through a failover group. Whoever waits drives it, so it holds no thread of its own."""

import logging
import math
import time
from collections.abc import Sequence
from dataclasses import dataclass, replace

from airflow_consult.contract import _telemetry
from airflow_consult.contract._client import job_for, ref_of
from airflow_consult.contract._cooldown import Cooldowns
from airflow_consult.contract._errors import bucket_of, mark, never_ran, retry_after
from airflow_consult.contract._runtime.jobs import Job
from airflow_consult.contract._runtime.scope import inside
from airflow_consult.contract._values import (
    ManagedAgentFailure,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
)

log = logging.getLogger(__name__)


@dataclass(frozen=True)
class Policy:
    """Whom a group asks, and when it moves on."""

    members: Sequence[object]
    failover_on: tuple[type[Exception], ...]
    hedge_after: float | None
    at_most_once: bool
    cooldowns: Cooldowns


@dataclass
class _Attempt:
    position: int
    ref: ManagedAgentRef
    is_probe: bool
    is_counted: bool = False

    def __str__(self) -> str:
        return f"{self.ref} (member {self.position})"


class Chain(Job[ManagedAgentResponse]):
    """Starts members as the policy says, until one answers or none is left."""

    def __init__(self, policy: Policy, request: ManagedAgentRequest, total_timeout: float | None) -> None:
        super().__init__(subject="The failover group", timeout=total_timeout)
        self._policy, self._request = policy, request
        self._untried = list(range(len(policy.members)))
        self._running: dict[Job[ManagedAgentResponse], _Attempt] = {}
        self._failed: list[tuple[_Attempt, Exception]] = []
        self._hedge_at = math.inf
        self.on_outcome(self._close)

    def advance(self) -> float:
        if not self._has_started:
            self._start(self.abort)
        with inside(self.scope, self):
            while not (self._settling.locked() or self.scope.expired):
                due = min([self._hedge_at, *(job.advance() for job in self._running)])
                if job := next((job for job in self._running if job.is_done), None):
                    self._see(job, self._running.pop(job))
                elif not self._running:
                    self._start_next()
                elif time.monotonic() >= self._hedge_at:
                    log.info("No answer yet; also consulting %s", self._start_next())
                else:
                    return due
        return math.inf

    def _start_next(self) -> _Attempt:
        position, is_probe = self._policy.cooldowns.choose(self._untried)
        self._untried.remove(position)
        member = self._policy.members[position]
        attempt = _Attempt(position, ref_of(member), is_probe)
        job = job_for(member, self._request).on_outcome(lambda error: self._record_health(attempt, error))
        self._running[job] = attempt
        job.advance()
        hedge_after = self._policy.hedge_after
        self._hedge_at = time.monotonic() + hedge_after if hedge_after and self._untried else math.inf
        return attempt

    def _see(self, job: Job[ManagedAgentResponse], attempt: _Attempt) -> None:
        """Settle with a member's outcome, or start the next member if the policy allows."""
        error = job.error
        if error is None:
            return self._settle(self._answered(attempt, job.outcome()), None)
        if not (isinstance(error, Exception) and self._is_members_fault(error)):
            return self.abort(error)
        self._failed.append((attempt, error))
        failure = f"{attempt} failed with {type(error).__name__}: {error}"
        if self._policy.at_most_once and not never_ran(error):
            log.warning("%s failed and may have acted, so no other member is consulted", attempt)
        elif self._untried:
            standby = self._start_next()
            log.warning("Failing over to %s, as %s", standby, failure)
            self._count(attempt.ref, standby)
        elif self._running:
            log.warning("Waiting for the other members, as %s", failure)
        return None if self._running else self.abort(error)

    def _is_members_fault(self, error: Exception) -> bool:
        return bucket_of(error) != "rejected" and isinstance(error, self._policy.failover_on)

    def _record_health(self, attempt: _Attempt, error: BaseException | None) -> None:
        cooldowns = self._policy.cooldowns
        if isinstance(error, Exception) and self._is_members_fault(error):
            cooldowns.failed(attempt.position, retry_after(error))
        elif isinstance(error, Exception | None):
            cooldowns.responded(attempt.position)
        elif self.scope.expired:
            cooldowns.failed(attempt.position, None)
        elif attempt.is_probe:
            cooldowns.probe_abandoned(attempt.position)

    def _answered(self, attempt: _Attempt, response: ManagedAgentResponse) -> ManagedAgentResponse:
        if attempt.position:
            log.info("The standby %s answered", attempt)
            if not attempt.is_counted:  # The primary was cooling down, or lost a hedge.
                self._count(ref_of(self._policy.members[0]), attempt)
        failures = [ManagedAgentFailure(a.ref, bucket_of(e), type(e).__name__) for a, e in self._failed]
        return replace(
            response,
            answered_by=response.answered_by or attempt.ref,
            failures=(*failures, *response.failures),
        )

    def _close(self, error: BaseException | None) -> None:
        """Abort the members that are still running, and attach the earlier failures to the last."""
        self.scope.abort()
        self._end()
        if isinstance(error, Exception):
            for attempt, earlier in self._failed:
                if earlier is not error:
                    error.add_note(f"Before this, {attempt} failed with {type(earlier).__name__}: {earlier}")
            none_ran = never_ran(error) and all(never_ran(earlier) for _, earlier in self._failed)
            mark(error, never_ran=none_ran, retry_after=retry_after(error))

    @staticmethod
    def _count(passed_over: ManagedAgentRef, standby: _Attempt) -> None:
        standby.is_counted = True
        _telemetry.failed_over(passed_over, standby.ref)
