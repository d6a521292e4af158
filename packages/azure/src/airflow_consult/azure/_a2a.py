"""The A2A protocol, which an agent's owner can turn on beside Responses."""

from collections.abc import Callable
from typing import Any

from airflow_consult.azure._endpoint import AgentEndpoint
from airflow_consult.azure._project import Project
from airflow_consult.contract.adapter import Exchange
from airflow_consult.contract.adapter.a2a import Binding, JsonRpc, RemoteAgent


class A2AAgent(RemoteAgent):
    """The card is not read, as Foundry serves both versions at one known address."""

    def __init__(self, find_project: Callable[[], Project], call: Exchange[Any]) -> None:
        self._endpoint = AgentEndpoint(find_project, call)
        super().__init__(call, self._endpoint.project.a2a_versions)

    def binding(self, version: str) -> Binding:
        return JsonRpc.over(self._endpoint, "protocols/a2a", version)
