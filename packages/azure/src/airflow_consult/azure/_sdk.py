"""The part of the hook that needs no contract: its settings, and the SDK client that they give."""

from typing import TYPE_CHECKING

from airflow_consult.azure._compat import BaseHook
from airflow_consult.azure._connection import DEFAULT_CONN_ID, Access, project_endpoint

if TYPE_CHECKING:
    from azure.ai.projects import AIProjectClient


class FoundrySdkHook(BaseHook):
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

    def _access(self) -> Access:
        from airflow.exceptions import AirflowNotFoundException  # type: ignore[attr-defined]

        if self.azure_conn_id is None:
            return Access(project_endpoint(self.endpoint))
        try:
            connection = self.get_connection(self.azure_conn_id)
        except AirflowNotFoundException:
            if self.azure_conn_id != DEFAULT_CONN_ID or self.endpoint is None:
                raise
            return Access(self.endpoint)
        return Access.of(connection, self.endpoint)
