"""What a client is, and how to use one that may be anyone's: ours, Apache's or a third party's.

Beyond the protocol, a client can do whatever it has a method for, whichever class it derives from.
"""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, ClassVar, Protocol, runtime_checkable

from airflow_consult.contract._runtime.jobs import Job
from airflow_consult.contract._runtime.threads import ThreadJob
from airflow_consult.contract._values import (
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
)

log = logging.getLogger(__name__)

Render = Callable[[str], str]
DEFAULT_TIMEOUT = 15 * 60.0


@runtime_checkable
class ManagedAgentClient(Protocol):
    """Something to consult: one agent, or a group of them."""

    @property
    def ref(self) -> ManagedAgentRef:
        """Which agent this is."""

    @property
    def capabilities(self) -> ManagedAgentCapabilities:
        """What it can do."""

    def invoke(self, request: ManagedAgentRequest) -> ManagedAgentResponse:
        """Send the request and wait for the answer."""


class JobClient(ABC):
    """A client whose consultation is a job, which a thread or an event loop can wait for directly."""

    keeps_deadline: ClassVar[bool] = True
    repr_is_safe: ClassVar[bool] = True

    def invoke(self, request: ManagedAgentRequest) -> ManagedAgentResponse:
        """Send the request and wait for the answer, until the request's deadline."""
        return self._job(ManagedAgentRequest.of(request)).result()

    async def ainvoke(self, request: ManagedAgentRequest) -> ManagedAgentResponse:
        """Consult without blocking the event loop. Cancelling aborts the call and releases its session."""
        return await job_for(self, request).aresult()

    @abstractmethod
    def _job(self, request: ManagedAgentRequest) -> Job[ManagedAgentResponse]: ...


def job_for(client: Any, request: ManagedAgentRequest) -> Job[ManagedAgentResponse]:
    """Return the job that consults any client, holding it to the request's deadline if it keeps none."""
    request = ManagedAgentRequest.of(request)
    # Look at the class: through __getattr__, a wrapper would answer for the client inside it.
    if getattr(type(client), "invoke", None) is JobClient.invoke:
        job: Job[ManagedAgentResponse] = client._job(request)
        return job
    timeout = None
    if not getattr(type(client), "keeps_deadline", False):
        seconds = request.timeout or getattr(client, "platform_timeout", None)
        timeout = seconds * _agent_count(client) if isinstance(seconds, int | float) else None
    return ThreadJob(
        lambda: ManagedAgentResponse.of(client.invoke(request)), subject=ref_of(client), timeout=timeout
    )


def _agent_count(client: object) -> int:
    """Count a group's agents, each of which gets the whole timeout."""
    members = getattr(client, "members", None)
    return sum(map(_agent_count, members)) if isinstance(members, tuple) else 1


def is_client(value: object) -> bool:
    return callable(getattr(value, "invoke", None))


def check_client(client: object) -> None:
    if not is_client(client):
        raise TypeError(
            f"{type(client).__name__} is not a ManagedAgentClient, as it has no invoke method. "
            "Pass hook.agent(...), not the hook."
        )


def check_options(client: object, options: Mapping[str, Any]) -> None:
    """Raise ``ValueError`` if ``client`` is known to refuse these ``vendor_options``."""
    if callable(check := getattr(client, "check_options", None)):
        check(options)


def identify(resolve: Callable[[], Any]) -> ManagedAgentRef:
    """Return the ref that ``resolve`` gives. One that fails is ``unknown``, and never fails the call."""
    try:
        ref = resolve()
        return ManagedAgentRef(ref.platform, ref.name, ref.version)
    except Exception as error:
        log.warning("Could not resolve the identity of a managed agent: %s: %s", type(error).__name__, error)
        return ManagedAgentRef(platform="unknown", name="an unidentified agent")


def ref_of(client: Any) -> ManagedAgentRef:
    """Return the client's ref, or an ``unknown`` one."""
    return identify(lambda: client.ref)


def describe(client: object) -> str:
    """Return a ``repr`` that holds no secret and is the same in every process."""
    is_safe = getattr(type(client), "repr_is_safe", False)
    return repr(client) if is_safe else f"{type(client).__name__}({ref_of(client)})"
