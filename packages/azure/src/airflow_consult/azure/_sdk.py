"""The hook without the contract: its settings, the client that they give, and a guard on the rest."""

from typing import TYPE_CHECKING, Any

from airflow import exceptions

from airflow_consult.azure._compat import BaseHook
from airflow_consult.azure._connection import DEFAULT_CONN_ID, Access, project_endpoint

if TYPE_CHECKING:
    from azure.ai.projects import AIProjectClient


class FoundryAgentHook(BaseHook):
    """Holds the settings, and finds the project and the identity that they stand for."""

    conn_name_attr = "azure_conn_id"
    default_conn_name = DEFAULT_CONN_ID
    conn_type = "azure_ai_agents"
    hook_name = "Azure AI Foundry"

    def __init__(self, azure_conn_id: str | None = default_conn_name, *, endpoint: str | None = None) -> None:
        super().__init__()
        if azure_conn_id is None and endpoint is None:
            raise ValueError(
                "With azure_conn_id=None nothing names the project. Pass its address as endpoint."
            )
        self.azure_conn_id = azure_conn_id
        self.endpoint = None if endpoint is None else project_endpoint(endpoint)

    def get_conn(self) -> "AIProjectClient":
        """Return a new client for the project, with the SDK's own retries and timeouts."""
        from azure.ai.projects import AIProjectClient

        access = self._access()
        return AIProjectClient(access.endpoint, access.credential(), allow_preview=True)

    def agent(self, *args: Any, **kwargs: Any) -> Any:
        raise exceptions.AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-azure[contract], "
            "or airflow-consult-azure[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent

    def _access(self) -> Access:
        if self.azure_conn_id is None:
            return Access(project_endpoint(self.endpoint))
        try:
            connection = self.get_connection(self.azure_conn_id)
        except exceptions.AirflowNotFoundException:  # type: ignore[attr-defined]
            if self.azure_conn_id != DEFAULT_CONN_ID or self.endpoint is None:
                raise
            return Access(self.endpoint)
        return Access.of(connection, self.endpoint)
