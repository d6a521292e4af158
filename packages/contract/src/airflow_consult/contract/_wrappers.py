"""Clients that wrap a client, and how to change the agent inside one without losing the wrapper."""

from collections.abc import Callable
from typing import Any

from airflow_consult.contract._client import (
    ManagedAgentClient,
    Render,
    check_client,
    describe,
    is_client,
    job_for,
)
from airflow_consult.contract._hook import BoundManagedAgent
from airflow_consult.contract._values import (
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
)


class WrapperManagedAgentClient:
    """A client that passes everything on to ``wrapped``. Subclass it, and override what should differ."""

    def __init__(self, wrapped: ManagedAgentClient) -> None:
        check_client(wrapped)
        self.wrapped = wrapped

    def __getattr__(self, name: str) -> Any:
        # Copying and pickling look for private names, on an object that has no attributes yet.
        if name.startswith("_") or name == "wrapped":
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return getattr(self.wrapped, name)

    def __repr__(self) -> str:
        return f"{type(self).__name__}({describe(self.wrapped)})"

    @property
    def ref(self) -> ManagedAgentRef:
        """Which agent this is."""
        return self.wrapped.ref

    @property
    def capabilities(self) -> ManagedAgentCapabilities:
        """What it can do."""
        return self.wrapped.capabilities

    def invoke(self, request: ManagedAgentRequest) -> ManagedAgentResponse:
        """Send the request and wait for the answer."""
        return ManagedAgentResponse.of(self.wrapped.invoke(request))

    async def ainvoke(self, request: ManagedAgentRequest) -> ManagedAgentResponse:
        """Run :meth:`invoke` without blocking the event loop."""
        return await job_for(self, request).aresult()

    def rendered(self, render: Render) -> Any:
        """Return the same wrapper around the rendered client."""
        return _rendered_inside(self, render)


def templates_in(client: object) -> list[str]:
    """Return the connection and agent ids in ``client`` that are templates."""
    found: dict[str, str] = {}
    if callable(render := getattr(client, "rendered", None)):
        render(lambda template: found.setdefault(template, template))
    return list(found)


def rendered(client: Any, render: Render) -> Any:
    """Return ``client`` with its templates rendered, leaving the original as it is."""
    if callable(getattr(type(client), "rendered", None)):
        return client.rendered(render)
    # Passed on by __getattr__, the method would return the inner client without its wrapper.
    return _rendered_inside(client, render) if templates_in(client) else client


def agent_behind(client: object) -> BoundManagedAgent | None:
    """Return the one bound agent that ``client`` is or wraps, if there is one."""
    if isinstance(client, BoundManagedAgent):
        return client
    inner = list(_inner_clients(client).values())
    return agent_behind(inner[0]) if len(inner) == 1 else None


def with_agent(client: object, agent: BoundManagedAgent) -> Any:
    """Return ``client`` with ``agent`` in place of the one behind it."""
    is_wrapper = not isinstance(client, BoundManagedAgent)
    return _rewrapped(client, lambda inner: with_agent(inner, agent)) if is_wrapper else agent


def _rendered_inside(wrapper: object, render: Render) -> Any:
    if not any(map(templates_in, _inner_clients(wrapper).values())):
        return wrapper
    return _rewrapped(wrapper, lambda inner: rendered(inner, render))


def _rewrapped(wrapper: object, change: Callable[[Any], Any]) -> Any:
    twin = object.__new__(type(wrapper))  # copy.copy sends a plain __getattr__ into endless recursion.
    vars(twin).update(
        vars(wrapper), **{name: change(inner) for name, inner in _inner_clients(wrapper).items()}
    )
    return twin


def _inner_clients(wrapper: object) -> dict[str, Any]:
    return {name: value for name, value in getattr(wrapper, "__dict__", {}).items() if is_client(value)}
