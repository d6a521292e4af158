"""The Agent Engine hook, as Dag files see it. Importing it imports no SDK."""

from typing import TYPE_CHECKING

from airflow_consult.contract import (
    ManagedAgentCapabilities,
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRef,
    ManagedAgentResponse,
)
from airflow_consult.contract.adapter import AgentOptions, Consultation, Exchange, Key, VendorHook
from airflow_consult.google import _sdk
from airflow_consult.google._address import location_of

if TYPE_CHECKING:
    from airflow_consult.google._engine import Engine
    from airflow_consult.google._service import Service

_CAPABILITIES = ManagedAgentCapabilities(sessions=True, structured_output=True, usage=True, trace=True)


class AgentEngineOptions(AgentOptions):
    """The options of an Agent Engine agent.

    :param text_key: The key of the output that holds the answer, if it is not found unaided.
    :param class_method: The method to call. Giving it skips the look-up of the engine's spec.
    :param input_key: The method's parameter that takes the prompt.
    """

    text_key: Key | None = None
    class_method: Key | None = None
    input_key: Key | None = None


class AgentEngineHook(VendorHook[AgentEngineOptions], _sdk.AgentEngineHook):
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

    def consult(self, call: Consultation[AgentEngineOptions]) -> ManagedAgentResponse:
        """Call the engine in the way that its framework needs."""
        from airflow_consult.google import _adk, _methods, _query

        key = (call.agent, call.options.class_method, call.options.class_method and call.options.input_key)
        engine = self.cached(key, lambda: self._new_engine(call))
        consult = _adk.consult if engine.method.framework == _methods.ADK else _query.consult
        return consult(engine, call)

    def sort_error(self, error: Exception, call: Exchange[AgentEngineOptions]) -> ManagedAgentError | None:
        from airflow_consult.google._errors import sort_error

        return sort_error(error, call)

    def _new_engine(self, call: Exchange[AgentEngineOptions]) -> "Engine":
        from airflow_consult.google._engine import Engine, find_method

        location = location_of(call.agent)
        service = self.cached(("service", location), lambda: self._new_service(location))
        return Engine(service, find_method(service, call), self.user_id)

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
            raise ManagedAgentInvocationError(
                f"The connection {self.gcp_conn_id!r} gives no credentials: {type(error).__name__}: {error}.",
                remedy="Give it a valid key, or give the worker application default credentials.",
            ) from error
