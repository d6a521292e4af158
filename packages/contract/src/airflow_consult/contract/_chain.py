"""One request's way through a failover group."""

import logging
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

from airflow_consult.contract import _metrics
from airflow_consult.contract._call import Call, first_finished
from airflow_consult.contract._client import ref_of, start_call
from airflow_consult.contract._cooldown import Cooldowns
from airflow_consult.contract._errors import bucket_of, mark, never_ran, retry_after
from airflow_consult.contract._scope import current_scope
from airflow_consult.contract._values import (
    ManagedAgentFailure,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
)

if TYPE_CHECKING:
    from airflow_consult.contract._failover import FailoverManagedAgentClient

log = logging.getLogger(__name__)


@dataclass
class _Attempt:
    position: int
    ref: ManagedAgentRef
    is_probe: bool
    is_counted: bool = False

    def __str__(self) -> str:
        return f"{self.ref} (member {self.position})"


class Chain:
    """Starts members as the group's policy says, until one answers or none is left."""

    def __init__(
        self, group: "FailoverManagedAgentClient", cooldowns: Cooldowns, request: ManagedAgentRequest
    ) -> None:
        self._group, self._cooldowns, self._request = group, cooldowns, request
        self._untried = list(range(len(group.members)))
        self._running: dict[Call[ManagedAgentResponse], _Attempt] = {}
        self._failed: list[tuple[_Attempt, Exception]] = []

    def run(self) -> ManagedAgentResponse:
        try:
            self._start_next()
            while True:
                call = first_finished(self._running, self._group.hedge_after if self._untried else None)
                if call is None:
                    log.info("No answer yet; also consulting %s", self._start_next())
                    continue
                try:
                    response = call.result()
                except Exception as error:
                    if not self._goes_on_after(self._running.pop(call), error):
                        raise
                else:
                    return self._answered(self._running.pop(call), response)
        finally:
            self._abort_the_rest()

    def annotate(self, error: Exception) -> None:
        """Attach the earlier failures to the error that ends the chain."""
        for attempt, earlier in self._failed:
            if earlier is not error:
                error.add_note(f"Before this, {attempt} failed with {type(earlier).__name__}: {earlier}")
        none_ran = never_ran(error) and all(never_ran(earlier) for _, earlier in self._failed)
        mark(error, never_ran=none_ran, retry_after=retry_after(error))

    def _start_next(self) -> _Attempt:
        current_scope().check()
        position, is_probe = self._cooldowns.choose(self._untried)
        self._untried.remove(position)
        member = self._group.members[position]
        attempt = _Attempt(position, ref_of(member), is_probe)
        self._running[start_call(member, self._request)] = attempt
        return attempt

    def _goes_on_after(self, attempt: _Attempt, error: Exception) -> bool:
        """Record a member's failure, and start the next member if the policy allows."""
        if bucket_of(error) == "rejected" or not isinstance(error, self._group.failover_on):
            self._cooldowns.responded(attempt.position)
            return False
        self._cooldowns.failed(attempt.position, retry_after(error))
        self._failed.append((attempt, error))
        if self._group.at_most_once and not never_ran(error):
            log.warning("%s failed and may have acted, so no other member is consulted", attempt)
            return False
        failure = f"{attempt} failed with {type(error).__name__}: {error}"
        if self._untried:
            standby = self._start_next()
            log.warning("Failing over to %s, as %s", standby, failure)
            self._count(attempt.ref, standby)
        elif self._running:
            log.warning("Waiting for the other members, as %s", failure)
        return bool(self._running)

    def _answered(self, attempt: _Attempt, response: ManagedAgentResponse) -> ManagedAgentResponse:
        self._cooldowns.responded(attempt.position)
        if attempt.position:
            log.info("The standby %s answered", attempt)
            if not attempt.is_counted:  # The primary was cooling down, or lost a hedge.
                self._count(ref_of(self._group.members[0]), attempt)
        failures = [ManagedAgentFailure(a.ref, bucket_of(e), type(e).__name__) for a, e in self._failed]
        return replace(
            response,
            answered_by=response.answered_by or attempt.ref,
            failures=(*failures, *response.failures),
        )

    def _abort_the_rest(self) -> None:
        out_of_time = current_scope().expired
        for call, attempt in self._running.items():
            call.abort()
            if out_of_time:
                self._cooldowns.failed(attempt.position, None)
            elif attempt.is_probe:
                self._cooldowns.probe_abandoned(attempt.position)

    @staticmethod
    def _count(passed_over: ManagedAgentRef, standby: _Attempt) -> None:
        standby.is_counted = True
        _metrics.count("failover", from_platform=passed_over.platform, to_platform=standby.ref.platform)
