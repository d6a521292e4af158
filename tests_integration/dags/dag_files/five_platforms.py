"""The same agent on every platform, behind one group."""

from claims import DAG, on_aws, on_google, plain_task

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.azure import FoundryAgentHook
from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.operators import ManagedAgentOperator
from airflow_consult.snowflake import CortexAgentHook
from airflow_consult.toolsets import ManagedAgentToolset


def everywhere():
    return FailoverManagedAgentClient(
        [
            on_aws(),
            on_google(),
            CortexAgentHook("snowflake_prod").agent("CLAIMS.AGENTS.ADJUSTER"),
            FoundryAgentHook("azure_prod").agent("claims-agent"),
            A2AAgentHook("a2a_prod").agent("/"),
        ]
    )


with DAG("five_platforms", schedule=None):
    plain_task(ManagedAgentToolset(everywhere(), tool_name="ask")) >> ManagedAgentOperator(
        task_id="consult", agent=everywhere(), prompt="From the operator."
    )
