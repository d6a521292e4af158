"""An agent reads a report through a hook and consults a group on two clouds, in each kind of task."""

from importlib.util import find_spec

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from claims import DAG, both_clouds, plain_task, task

from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

toolsets = [
    HookToolset(
        S3Hook("aws_reports_reader"),
        allowed_methods=["read_key"],
        pinned_arguments={"bucket_name": "acme-reports"},
    ),
    ManagedAgentToolset(both_clouds(), tool_name="ask"),
]

with DAG("plain_task", schedule=None):
    plain_task(*toolsets)

if find_spec("airflow.providers.common.ai"):
    from airflow.providers.common.ai.operators.agent import AgentOperator

    with DAG("agent_operator", schedule=None):
        AgentOperator(
            task_id="review", prompt="Review claim 4411.", llm_conn_id="pydanticai_default", toolsets=toolsets
        )

    with DAG("agent_decorator", schedule=None):

        @task.agent(llm_conn_id="pydanticai_default", toolsets=toolsets)
        def review(claim):
            return f"Review claim {claim}."

        review(4411)
