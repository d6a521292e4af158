"""Several interchangeable agents behind one client."""

import logging
from collections.abc import Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field, replace
from typing import Any, Self

from airflow_consult.contract._checks import check_flag, check_seconds, error_classes
from airflow_consult.contract._client import (
    JobClient,
    ManagedAgentClient,
    Render,
    check_client,
    check_options,
    describe,
    ref_of,
)
from airflow_consult.contract._group.chain import Chain, Policy, names_of
from airflow_consult.contract._group.cooldowns import Cooldowns
from airflow_consult.contract._group.shared_cooldowns import SharedCooldowns
from airflow_consult.contract._runtime.jobs import Job
from airflow_consult.contract._values import (
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
)
from airflow_consult.contract._wrappers import rendered

log = logging.getLogger(__name__)


@dataclass(frozen=True, repr=False)
class FailoverManagedAgentClient(JobClient):
    """Consult interchangeable agents in order until one answers.

    A rejection or a pause never fails over, and a group keeps no conversations. When every member fails,
    the last error propagates unchanged, with the earlier ones as notes.

    :param members: Two or more clients, the preferred one first. Groups nest.
    :param failover_on: The errors that move on to the next member.
    :param cooldown: Seconds that a failed member stays at the back, unless the platform says how long to
        wait. ``0`` keeps the order fixed.
    :param total_timeout: A deadline in seconds for the whole chain. A request's ``timeout`` is per member;
        without one, each member gets an equal share of the time left.
    :param hedge_after: Seconds of silence after which the next member starts too; the first answer wins.
        Only for read-only agents.
    :param at_most_once: Fail over only when the request certainly never ran. For agents with side effects.
    :param share_cooldown: Keep cool-downs in Airflow Variables, where every task and Dag run sees them.
    """

    members: Sequence[ManagedAgentClient]
    _: KW_ONLY
    failover_on: tuple[type[Exception], ...] = (Exception,)
    cooldown: float = 30.0
    total_timeout: float | None = None
    hedge_after: float | None = None
    at_most_once: bool = False
    share_cooldown: bool = False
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
        check_flag("share_cooldown", self.share_cooldown)
        if self.share_cooldown and not self.cooldown:
            raise ValueError("With cooldown=0 there is nothing to share. Leave out one of the two.")
        memory = (
            SharedCooldowns(self.cooldown, self.members) if self.share_cooldown else Cooldowns(self.cooldown)
        )
        object.__setattr__(self, "_cooldowns", memory)

    def __repr__(self) -> str:
        members = ", ".join(map(describe, self.members))
        errors = ", ".join(error.__name__ for error in self.failover_on)
        shared = ", share_cooldown=True" * self.share_cooldown  # Stored toolset ids digest this text.
        return (
            f"FailoverManagedAgentClient([{members}], failover_on=({errors},), cooldown={self.cooldown}, "
            f"total_timeout={self.total_timeout}, hedge_after={self.hedge_after}, "
            f"at_most_once={self.at_most_once}{shared})"
        )

    @property
    def ref(self) -> ManagedAgentRef:
        """The platform ``failover``, named after its members."""
        return ManagedAgentRef("failover", " -> ".join(names_of(self.members)))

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
        policy = Policy(
            self.members, self.failover_on, self.total_timeout, self.hedge_after, self.at_most_once
        )
        return Chain(policy, self._cooldowns, request)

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
