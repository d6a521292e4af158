"""Our agents and Apache's, bound to the same emulator and asked in the same way."""

import pkgutil
from collections.abc import Callable
from typing import Any, NamedTuple

from benchmarks._clouds import AGENT_ENGINE, AGENTCORE, PROMPT, Cloud


class Asker(NamedTuple):
    """A client, with its own side's request class. Calling it returns the answer's text."""

    client: Any
    request_class: Callable[..., Any]

    def __call__(self, prompt: str | None = PROMPT, **fields: Any) -> str:
        return self.client.invoke(self.request_class(prompt=prompt, **fields)).text


def our_agent(cloud: Cloud) -> Asker:
    from airflow_consult.contract import ManagedAgentRequest

    hook = pkgutil.resolve_name(f"airflow_consult.{cloud.vendor.package}:{cloud.vendor.hook}")
    return Asker(hook(cloud.conn_id).agent(cloud.agent_id), ManagedAgentRequest)


def apaches_agent(cloud: Cloud) -> Asker:
    from airflow.providers.common.ai.managed_agents.base import ManagedAgentRequest

    hook = {AGENTCORE: _apaches_agentcore_hook, AGENT_ENGINE: apaches_agent_engine_hook}[cloud.vendor]
    return Asker(hook(cloud.conn_id).agent(cloud.agent_id), ManagedAgentRequest)


def both_agents(cloud: Cloud) -> dict[str, Asker]:
    return {"ours": our_agent(cloud), "apache": apaches_agent(cloud)}


def apaches_agent_engine_hook(conn_id: str) -> Any:
    """Return Apache's hook, which has no endpoint setting, with the floor's channel and token."""
    from airflow.providers.google.cloud.hooks.vertex_ai.agent_engine import AgentEngineHook

    from benchmarks.floors.agent_engine import client_and_metadata

    class LoopbackHook(AgentEngineHook):
        def get_reasoning_engine_execution_service_client(self, location: str | None = None) -> Any:
            client, token = client_and_metadata({"extra": self.extras})
            query = client.query_reasoning_engine
            client.query_reasoning_engine = lambda metadata, **arguments: query(metadata=token, **arguments)
            return client

    return LoopbackHook(conn_id)


def _apaches_agentcore_hook(conn_id: str) -> Any:
    from airflow.providers.amazon.aws.hooks.bedrock import BedrockAgentCoreHook

    return BedrockAgentCoreHook(conn_id)
