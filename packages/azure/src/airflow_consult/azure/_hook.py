"""The Foundry hook, as Dag files see it. Importing it imports no SDK."""

from dataclasses import replace
from typing import TYPE_CHECKING, Any

from airflow_consult.azure._binding import (
    AgentId,
    FoundryOptions,
    refuse_invocations_options,
    takes_invocations,
)
from airflow_consult.azure._sdk import FoundrySdkHook
from airflow_consult.contract import (
    BoundManagedAgent,
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentResponse,
    ManagedAgentRun,
)
from airflow_consult.contract.adapter import BackgroundVendorHook, Consultation, Exchange, is_template

if TYPE_CHECKING:
    from airflow_consult.azure._responses import Responses

_INVOCATIONS = ManagedAgentCapabilities(sessions=True, structured_output=True, usage=True, trace=True)
_RESPONSES = replace(_INVOCATIONS, background=True)


class FoundryAgentHook(BackgroundVendorHook[FoundryOptions], FoundrySdkHook):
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
            refuse_invocations_options(agent, options)
        return bound

    def resolve_agent(self, agent: str) -> ManagedAgentRef:
        """Name the agent. Its endpoint chooses the version."""
        return ManagedAgentRef(self.agent_platform, str(AgentId.parse(agent)))

    def get_agent_capabilities(self, agent: str) -> ManagedAgentCapabilities:
        """Everything, except that the invocations protocol has no background runs."""
        return _INVOCATIONS if takes_invocations(agent) else _RESPONSES

    def consult(self, call: Consultation[FoundryOptions]) -> ManagedAgentResponse:
        """Ask in one request, and wait for its reply."""
        from airflow_consult.azure import _invocations

        endpoint = self._endpoint(call)
        return (
            _invocations.consult(endpoint, call) if takes_invocations(call.agent) else endpoint.consult(call)
        )

    def submit(self, call: Consultation[FoundryOptions]) -> ManagedAgentRun | ManagedAgentResponse:
        """Start a background response."""
        return self._endpoint(call).submit(call)

    def poll(self, call: Exchange[FoundryOptions], run: ManagedAgentRun) -> ManagedAgentResponse | None:
        """Fetch the response, and read it if it is over."""
        return self._endpoint(call).poll(run)

    def cancel(self, call: Exchange[FoundryOptions], run: ManagedAgentRun) -> None:
        """Cancel the response."""
        self._endpoint(call).cancel(run)

    def release(self, call: Exchange[FoundryOptions], run: ManagedAgentRun) -> None:
        """Delete the sandbox and the conversation, unless the caller has their id."""
        self._endpoint(call).release(run)

    def _endpoint(self, call: Exchange[FoundryOptions]) -> "Responses":
        from airflow_consult.azure._project import Project
        from airflow_consult.azure._responses import Responses

        return Responses(self.connected(lambda: Project(self._access())), call)
