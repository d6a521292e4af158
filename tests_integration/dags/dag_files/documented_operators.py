"""The tasks that Apache Airflow's documentation shows for common-ai, with only their imports changed."""

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.common.ai.operators.agent import AgentOperator
from airflow.providers.postgres.hooks.postgres import PostgresHook
from claims import DAG, dag, task

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

with DAG("triage", schedule=None):
    claims = BedrockAgentCoreHook(aws_conn_id="aws_prod", region_name="us-east-1").agent(
        "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/claims"
    )

    AgentOperator(
        task_id="triage",
        llm_conn_id="anthropic_default",
        prompt="Review claim 4411 and decide whether to pay it.",
        toolsets=[
            ManagedAgentToolset(
                claims,
                tool_name="ask_claims_agent",
                description="Reviews an insurance claim and returns a coverage determination.",
            )
        ],
    )

with DAG("per_customer", schedule=None):

    @task
    def customers():
        return ["acme", "globex"]

    @task.agent(
        llm_conn_id="pydanticai_default",
        toolsets=[
            HookToolset(
                PostgresHook(postgres_conn_id="analytics_{{ task.op_kwargs.customer }}"),
                allowed_methods=["get_records"],
            )
        ],
    )
    def report(customer: str) -> str:
        return f"Summarize this month's orders for {customer}."

    report.expand(customer=customers())


@dag(tags=["example"])
def example_hook_toolset_restricted():
    AgentOperator(
        task_id="read_reports",
        prompt="Summarize the September finance report.",
        llm_conn_id="pydanticai_default",
        toolsets=[
            HookToolset(
                S3Hook(aws_conn_id="aws_reports_reader"),
                allowed_methods=["list_keys", "read_key"],
                pinned_arguments={"bucket_name": "acme-reports"},
                tool_name_prefix="s3_",
                max_retries=2,
            )
        ],
    )


example_hook_toolset_restricted()

with DAG("per_environment", schedule=None):
    warehouse = PostgresHook(postgres_conn_id="warehouse_{{ var.value.environment }}")
    AgentOperator(
        task_id="report",
        prompt="Summarize this month's orders.",
        llm_conn_id="pydanticai_default",
        toolsets=[HookToolset(warehouse, allowed_methods=["get_records"])],
    )
