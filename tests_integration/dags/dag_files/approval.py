"""Tools that wait for a person."""

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.common.ai.operators.agent import AgentOperator
from claims import DAG, on_aws

from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

agent = ManagedAgentToolset(on_aws("aws_{{ params.stage }}"), tool_name="ask")
reports = HookToolset(
    S3Hook("aws_{{ params.role }}"),
    allowed_methods=["read_key"],
    pinned_arguments={"bucket_name": "acme-reports"},
)

with DAG("approval", schedule=None, params={"stage": "prod", "role": "reports_reader"}):
    AgentOperator.partial(
        task_id="review",
        llm_conn_id="pydanticai_default",
        toolsets=[agent.approval_required(), reports.approval_required()],
    ).expand(prompt=["Review claim 4411."])
