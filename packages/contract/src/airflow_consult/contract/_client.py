"""What a client is, and how to use one that may be anyone's: ours, Apache's or a third party's."""

import logging
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping
from typing import Any, Protocol, Self, runtime_checkable

from airflow_consult.contract._call import Call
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


class BaseClient(ABC):
    """What our own clients offer beyond :class:`ManagedAgentClient`. They keep their own deadlines."""

    @abstractmethod
    def invoke(self, request: ManagedAgentRequest) -> ManagedAgentResponse:
        """Send the request and wait for the answer."""

    async def ainvoke(self, request: ManagedAgentRequest) -> ManagedAgentResponse:
        """Consult without blocking the event loop. Cancelling aborts the call and releases its session."""
        return await start_call(self, request).aresult()

    @abstractmethod
    def check_options(self, options: Mapping[str, Any]) -> None:
        """Raise ``ValueError`` if a request could not carry these ``vendor_options``."""

    @abstractmethod
    def rendered(self, render: Render) -> Self:
        """Return a client whose templated connection and agent ids have been passed through ``render``."""


def check_client(client: object) -> None:
    """Raise ``TypeError`` unless ``client`` can be consulted."""
    if not callable(getattr(client, "invoke", None)):
        raise TypeError(
            f"{type(client).__name__} is not a ManagedAgentClient, as it has no invoke method. "
            "Pass hook.agent(...), not the hook."
        )


def check_options(client: ManagedAgentClient, options: Mapping[str, Any]) -> None:
    """Raise ``ValueError`` if ``client`` is known to refuse these ``vendor_options``."""
    if isinstance(client, BaseClient):
        client.check_options(options)


def rendered(client: ManagedAgentClient, render: Render) -> ManagedAgentClient:
    """Return ``client`` with its templates rendered, leaving the original as it is."""
    return client.rendered(render) if isinstance(client, BaseClient) else client


def identify(resolve: Callable[[], Any]) -> ManagedAgentRef:
    """Return the ref that ``resolve`` gives. One that fails is ``unknown``, and never fails the call."""
    try:
        ref = resolve()
        return (
            ref if isinstance(ref, ManagedAgentRef) else ManagedAgentRef(ref.platform, ref.name, ref.version)
        )
    except Exception as error:
        log.warning("Could not resolve the identity of a managed agent: %s: %s", type(error).__name__, error)
        return ManagedAgentRef(platform="unknown", name="an unidentified agent")


def ref_of(client: ManagedAgentClient) -> ManagedAgentRef:
    """Return the client's ref, or an ``unknown`` one."""
    return identify(lambda: client.ref)


def describe(client: ManagedAgentClient) -> str:
    """Return a ``repr`` that holds no secret and is the same in every process."""
    return repr(client) if isinstance(client, BaseClient) else f"{type(client).__name__}({ref_of(client)})"


def start_call(client: Any, request: ManagedAgentRequest) -> Call[ManagedAgentResponse]:
    """Start consulting any client, holding it to the request's deadline if it keeps none itself."""

    def consult() -> ManagedAgentResponse:
        return ManagedAgentResponse.of(client.invoke(request))

    if isinstance(client, BaseClient):
        return Call(consult, subject=type(client).__name__)
    # Another library's group gives each of its members the whole timeout.
    members = getattr(client, "members", None)
    turns = len(members) if isinstance(members, tuple) else 1
    timeout = None if request.timeout is None else request.timeout * turns
    return Call(consult, subject=ref_of(client), timeout=timeout)
