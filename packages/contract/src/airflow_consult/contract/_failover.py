"""Several interchangeable agents behind one client, and one request's way through them."""

import logging
import math
import time
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from airflow_consult.contract import _telemetry
from airflow_consult.contract._checks import check_seconds, error_classes
from airflow_consult.contract._client import (
    JobClient,
    ManagedAgentClient,
    Render,
    check_client,
    check_options,
    describe,
    job_for,
    ref_of,
)
from airflow_consult.contract._cooldown import Cooldowns
from airflow_consult.contract._errors import bucket_of, mark, never_ran, retry_after
from airflow_consult.contract._runtime.jobs import Job
from airflow_consult.contract._runtime.scope import inside
from airflow_consult.contract._values import (
    ManagedAgentCapabilities,
    ManagedAgentFailure,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
)
from airflow_consult.contract._wrappers import rendered

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class FailoverManagedAgentClient(JobClient):
    """Consult interchangeable agents in order until one answers.

    A rejection never fails over, and a group keeps no conversations. When every member fails, the last
    error propagates unchanged, with the earlier ones as notes.

    :param members: Two or more clients, the preferred one first. Groups nest.
    :param failover_on: The errors that move on to the next member.
    :param cooldown: Seconds that a failed member stays at the back, unless the platform says how long to
        wait. ``0`` keeps the order fixed.
    :param total_timeout: A deadline in seconds for the whole chain. A request's ``timeout`` is per member.
    :param hedge_after: Seconds of silence after which the next member starts too; the first answer wins.
        Only for read-only agents.
    :param at_most_once: Fail over only when the request certainly never ran. For agents with side effects.
    """

    members: Sequence[ManagedAgentClient]
    _: KW_ONLY
    failover_on: tuple[type[Exception], ...] = (Exception,)
    cooldown: float = 30.0
    total_timeout: float | None = None
    hedge_after: float | None = None
    at_most_once: bool = False
    _cooldowns: Cooldowns = field(init=False, compare=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "members", tuple(self.members))
        if len(self.members) < 2:
            raise ValueError(
                f"A group needs two or more members; got {len(self.members)}. Use one agent directly."
            )
        for member in self.members:
            check_client(member)
        object.__setattr__(self, "failover_on", error_classes("failover_on", self.failover_on))
        if not self.failover_on:
            raise ValueError("failover_on must name one or more exception classes. Leave it out for all.")
        if self.cooldown is None:
            raise TypeError("cooldown must be a number of seconds; got None. Use 0 for a fixed order.")
        check_seconds("cooldown", None if self.cooldown == 0 else self.cooldown)
        check_seconds("total_timeout", self.total_timeout)
        check_seconds("hedge_after", self.hedge_after)
        if self.at_most_once and self.hedge_after is not None:
            raise ValueError("hedge_after runs two members at once, which at_most_once forbids. Choose one.")
        object.__setattr__(self, "_cooldowns", Cooldowns(self.cooldown))

    def __repr__(self) -> str:
        members = ", ".join(map(describe, self.members))
        errors = ", ".join(error.__name__ for error in self.failover_on)
        return (
            f"FailoverManagedAgentClient([{members}], failover_on=({errors},), cooldown={self.cooldown}, "
            f"total_timeout={self.total_timeout}, hedge_after={self.hedge_after}, "
            f"at_most_once={self.at_most_once})"
        )

    @property
    def ref(self) -> ManagedAgentRef:
        """The platform ``failover``, named after its members."""
        return ManagedAgentRef("failover", " -> ".join(str(ref_of(member)) for member in self.members))

    @property
    def capabilities(self) -> ManagedAgentCapabilities:
        """What every member can do, less conversations and background runs."""
        members = [_capabilities_of(member) for member in self.members]
        return ManagedAgentCapabilities(
            structured_output=all(member.structured_output for member in members),
            usage=all(member.usage for member in members),
            trace=all(member.trace for member in members),
        )

    def _job(self, request: ManagedAgentRequest) -> Job[ManagedAgentResponse]:
        if request.session_id is not None:
            raise ValueError(
                "A failover group cannot continue a conversation, as a standby would start a new one. "
                "Send a request with a session_id to one member."
            )
        return _Chain(self, request)

    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise ``ValueError`` unless every member takes these ``vendor_options``."""
        for member in self.members:
            check_options(member, options)

    def rendered(self, render: Render) -> Self:
        """Return a group of the rendered members. It has a memory of its own, as they may be other agents."""
        return replace(self, members=[rendered(member, render) for member in self.members])


def _capabilities_of(member: ManagedAgentClient) -> ManagedAgentCapabilities:
    try:
        return member.capabilities
    except Exception as error:
        log.warning("Could not read the capabilities of %s: %s", ref_of(member), error)
        return ManagedAgentCapabilities()


@dataclass
class _Attempt:
    position: int
    ref: ManagedAgentRef
    is_probe: bool
    is_counted: bool = False

    def __str__(self) -> str:
        return f"{self.ref} (member {self.position})"


class _Chain(Job[ManagedAgentResponse]):
    """Starts members until one answers or none is left. Whoever waits drives it, so it holds no thread."""

    def __init__(self, group: FailoverManagedAgentClient, request: ManagedAgentRequest) -> None:
        super().__init__(subject="The failover group", timeout=group.total_timeout)
        self._group, self._cooldowns, self._request = group, group._cooldowns, request
        self._untried = list(range(len(group.members)))
        self._running: dict[Job[ManagedAgentResponse], _Attempt] = {}
        self._failed: list[tuple[_Attempt, Exception]] = []
        self._hedge_at = math.inf
        self.on_outcome(self._annotate)

    def advance(self) -> float:
        if not self._has_started:
            self._start(self.abort)
        with inside(self.scope, self):
            while not (self._is_settled or self.scope.expired):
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
        position, is_probe = self._cooldowns.choose(self._untried)
        self._untried.remove(position)
        member = self._group.members[position]
        attempt = _Attempt(position, ref_of(member), is_probe)
        job = job_for(member, self._request).on_outcome(lambda error: self._record_health(attempt, error))
        self._running[job] = attempt
        job.advance()
        hedge_after = self._group.hedge_after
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
        if self._group.at_most_once and not never_ran(error):
            log.warning("%s failed and may have acted, so no other member is consulted", attempt)
        elif self._untried:
            standby = self._start_next()
            log.warning("Failing over to %s, as %s", standby, failure)
            standby.is_counted = True
            _telemetry.failed_over(attempt.ref, standby.ref)
        elif self._running:
            log.warning("Waiting for the other members, as %s", failure)
        return None if self._running else self.abort(error)

    def _is_members_fault(self, error: Exception) -> bool:
        return bucket_of(error) != "rejected" and isinstance(error, self._group.failover_on)

    def _record_health(self, attempt: _Attempt, error: BaseException | None) -> None:
        if isinstance(error, Exception) and self._is_members_fault(error):
            self._cooldowns.failed(attempt.position, retry_after(error))
        elif isinstance(error, Exception | None):
            self._cooldowns.responded(attempt.position)
        elif self.scope.expired:
            self._cooldowns.failed(attempt.position, None)
        elif attempt.is_probe:
            self._cooldowns.probe_abandoned(attempt.position)

    def _answered(self, attempt: _Attempt, response: ManagedAgentResponse) -> ManagedAgentResponse:
        if attempt.position:
            log.info("The standby %s answered", attempt)
            if not attempt.is_counted:  # The primary was cooling down, or lost a hedge.
                _telemetry.failed_over(ref_of(self._group.members[0]), attempt.ref)
        failures = [ManagedAgentFailure(a.ref, bucket_of(e), type(e).__name__) for a, e in self._failed]
        return replace(
            response,
            answered_by=response.answered_by or attempt.ref,
            failures=(*failures, *response.failures),
        )

    def _settle(self, value: ManagedAgentResponse | None, error: BaseException | None) -> None:
        super()._settle(value, error)
        self.scope.abort()  # A hedge may have left members running.
        self._end()

    def _annotate(self, error: BaseException | None) -> None:
        if isinstance(error, Exception):
            for attempt, earlier in self._failed:
                if earlier is not error:
                    error.add_note(f"Before this, {attempt} failed with {type(earlier).__name__}: {earlier}")
            none_ran = never_ran(error) and all(never_ran(earlier) for _, earlier in self._failed)
            mark(error, never_ran=none_ran, retry_after=retry_after(error))
