"""Apache's toolset, group and hook beside ours."""

from airflow.providers.amazon.aws.hooks.bedrock import BedrockAgentCoreHook as ApacheAgentCoreHook
from airflow.providers.common.ai import exceptions, managed_agents, toolsets
from airflow.providers.common.ai.operators.agent import AgentOperator
from claims import DAG, RUNTIME_ARN, both_clouds, on_aws, on_google

from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.toolsets import ManagedAgentToolset


class ScreenedHook(ApacheAgentCoreHook):
    """Apache's own hooks never reject a request, so this one does when the agent says that it should."""

    def invoke_agent(self, agent, request):
        response = super().invoke_agent(agent, request)
        if response.text.startswith("Blocked"):
            raise exceptions.ManagedAgentRejected(response.text)
        return response


apaches_client = ScreenedHook("aws_prod").agent(RUNTIME_ARN)
ApacheGroup = managed_agents.FailoverManagedAgentClient

for dag_id, toolset, group in [
    ("our_group_in_apaches_toolset", toolsets.ManagedAgentToolset, both_clouds()),
    ("our_clients_in_apaches_group", ManagedAgentToolset, ApacheGroup([on_aws(), on_google()])),
    (
        "apaches_client_in_our_group",
        ManagedAgentToolset,
        FailoverManagedAgentClient([apaches_client, on_google()]),
    ),
]:
    with DAG(dag_id, schedule=None):
        AgentOperator(
            task_id="review",
            prompt="Review claim 4411.",
            llm_conn_id="pydanticai_default",
            toolsets=[toolset(group, tool_name="ask", timeout=60)],
        )
