"""The Foundry hook, as Dag files see it. Importing it imports no SDK."""

from dataclasses import replace
from typing import Any

from airflow_consult.azure import _sdk
from airflow_consult.azure._binding import AgentId, FoundryOptions, check_options, takes_invocations
from airflow_consult.contract import BoundManagedAgent, ManagedAgentCapabilities, ManagedAgentRef
from airflow_consult.contract.adapter import DelegatingVendorHook, Exchange, is_template

_INVOCATIONS = ManagedAgentCapabilities(sessions=True, structured_output=True, usage=True, trace=True)
_RESPONSES = replace(_INVOCATIONS, background=True)


class FoundryAgentHook(DelegatingVendorHook[FoundryOptions], _sdk.FoundryAgentHook):
    """Reach hosted and prompt agents on Azure AI Foundry: ``hook.agent("name")``.

    For a hosted agent that speaks the invocations protocol, the id is ``"name/invocations"``.

    :param azure_conn_id: The connection. Only ``None``, or an ``azure_ai_agents_default`` that is missing
        or has no credentials, uses the worker's own identity.
    :param endpoint: The project's endpoint, in place of the connection's.
    """

    agent_platform = "azure.ai_foundry"
    options_class = FoundryOptions

    def agent(self, agent: str, **options: Any) -> BoundManagedAgent:
        """Return the client for one agent.

        :param agent: ``"name"`` or ``"name/invocations"``, or a template that gives it.
        :param options: ``keep_session`` and ``max_response_bytes``; for invocations, also ``input_key`` and
            ``text_key``.
        """
        bound = super().agent(agent, **options)
        if not (takes_invocations(agent) or is_template(agent)):
            check_options(agent, options)
        return bound

    def resolve_agent(self, agent: str) -> ManagedAgentRef:
        """Name the agent. Its endpoint chooses the version."""
        return ManagedAgentRef(self.agent_platform, str(AgentId.parse(agent)))

    def get_agent_capabilities(self, agent: str) -> ManagedAgentCapabilities:
        """Everything, except that the invocations protocol has no background runs."""
        return _INVOCATIONS if takes_invocations(agent) else _RESPONSES

    def delegate(self, call: Exchange[FoundryOptions]) -> object:
        from airflow_consult.azure._invocations import Invocations
        from airflow_consult.azure._project import Project
        from airflow_consult.azure._responses import Responses

        protocol = Invocations if takes_invocations(call.agent) else Responses
        return protocol(self.connected(lambda: Project(self._access())), call)
