"""The Agent Engine hook, as Dag files see it. Importing it imports no SDK."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from types import SimpleNamespace
from typing import TYPE_CHECKING, Any, Literal

from airflow_consult.contract import (
    ManagedAgentCapabilities,
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRef,
)
from airflow_consult.contract.adapter import DelegatingVendorHook, Exchange, Key, PayloadOptions, no_access
from airflow_consult.google import _sdk
from airflow_consult.google._address import location_of

if TYPE_CHECKING:
    from airflow_consult.google._engine import Engine
    from airflow_consult.google._service import Service

_CAPABILITIES = ManagedAgentCapabilities(sessions=True, structured_output=True, usage=True, trace=True)


class AgentEngineOptions(PayloadOptions):
    """The options of an Agent Engine agent. Its payload is the keyword arguments of its method.

    :param class_method: The method to call. Giving it, or ``protocol``, skips the look-up of the spec.
    """

    class_method: Key | None = None
    protocol: Literal["a2a"] | None = None


class AgentEngineHook(DelegatingVendorHook[AgentEngineOptions], _sdk.AgentEngineHook):
    """Reach agents on Vertex AI Agent Engine: ``hook.agent("projects/P/locations/L/reasoningEngines/ID")``.

    :param gcp_conn_id: The connection. ``None``, or a missing ``google_cloud_default``, uses the worker's
        own credentials.
    :param impersonation_chain: A service account to act as, or a chain of them that ends in it.
    :param quota_project_id: The project to bill, and to charge quota to.
    :param api_endpoint: ``HOST`` or ``HOST:PORT`` in place of the location's own, or
        ``http://127.0.0.1:PORT`` for an emulator. The connection's extra of that name is the default.
    :param user_id: The user whose sessions and memories the agent uses.
    """

    agent_platform = "gcp.vertex_agent_engine"
    options_class = AgentEngineOptions

    def resolve_agent(self, agent: str) -> ManagedAgentRef:
        location_of(agent)
        return ManagedAgentRef(self.agent_platform, agent)

    def get_agent_capabilities(self, agent: str) -> ManagedAgentCapabilities:
        """Everything but background runs. An engine that keeps no conversations refuses one at the call."""
        return _CAPABILITIES

    def capabilities_with(self, agent: str, options: Mapping[str, Any]) -> ManagedAgentCapabilities:
        """A2A has background runs and no usage."""
        if options.get("protocol") == "a2a":
            return replace(_CAPABILITIES, usage=False, background=True)
        return self.get_agent_capabilities(agent)

    def delegate(self, call: Exchange[AgentEngineOptions]) -> object:
        """Call the engine in the way that its framework needs."""
        from airflow_consult.google import _adk, _methods, _query

        options = call.options
        key = (call.agent, options.protocol, options.class_method, options.class_method and options.input_key)
        engine = self.cached(key, lambda: self._new_engine(call))
        if engine.method.framework == _methods.A2A:
            from airflow_consult.google._a2a import A2AEngine

            return A2AEngine(engine, call)
        consult = _adk.consult if engine.method.framework == _methods.ADK else _query.consult
        return SimpleNamespace(consult=partial(consult, engine))

    def sort_error(self, error: Exception, call: Exchange[AgentEngineOptions]) -> ManagedAgentError | None:
        from airflow_consult.google._errors import sort_error

        return sort_error(error, call)

    def _new_engine(self, call: Exchange[AgentEngineOptions]) -> "Engine":
        from airflow_consult.google._engine import Engine, find_method

        location = location_of(call.agent)
        find_service = partial(self.cached, ("service", location), partial(self._new_service, location))
        return Engine(find_service, find_method(find_service(), call), self.user_id)

    def _new_service(self, location: str) -> "Service":
        from airflow_consult.google._errors import is_outage
        from airflow_consult.google._service import Service

        connection = self._connection()
        endpoint = self._endpoint(connection, location)
        try:
            return Service(endpoint, self._credentials(connection))
        except Exception as error:
            # A bad key raises anything from KeyError to OSError.
            if is_outage(error):
                raise
            cause = (
                f"The connection {self.gcp_conn_id!r} gives no credentials: {type(error).__name__}: {error}."
            )
            remedy = "Give it a valid key, or give the worker application default credentials."
            raise no_access(ManagedAgentInvocationError(cause, remedy=remedy)) from error
