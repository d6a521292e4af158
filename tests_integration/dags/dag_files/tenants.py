"""One toolset that reaches another tenant's agent, or bucket, from each mapped task."""

import os

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.common.ai.operators.agent import AgentOperator
from claims import DAG, ENGINE, on_aws, task

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.google import AgentEngineHook
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

TENANT = "{{ task.op_kwargs.tenant }}"


def toolsets(aws_conn_id, gcp_conn_id):
    engine = AgentEngineHook(gcp_conn_id, api_endpoint=os.environ.get("CLAIMS_ENGINE_ENDPOINT")).agent(ENGINE)
    return [
        ManagedAgentToolset(FailoverManagedAgentClient([on_aws(aws_conn_id), engine]), tool_name="ask"),
        HookToolset(
            S3Hook(aws_conn_id, region_name="us-east-1"),
            allowed_methods=["list_keys"],
            pinned_arguments={"bucket_name": "acme-reports"},
        ),
    ]


with DAG("nested_groups", schedule=None, params={"runtime": "claims", "engine": "4411"}):
    runtime = "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/{{ params.runtime }}"
    engine = "projects/example-project/locations/us-central1/reasoningEngines/{{ params.engine }}"
    inner = FailoverManagedAgentClient(
        [
            BedrockAgentCoreHook("aws_{{ var.value.stage }}").agent(runtime + "_standby"),
            AgentEngineHook("gcp_{{ var.value.stage }}").agent(engine),
        ]
    )
    outer = FailoverManagedAgentClient(
        [BedrockAgentCoreHook("aws_{{ var.value.stage }}").agent(runtime), inner]
    )
    AgentOperator(
        task_id="review",
        prompt="Review claim 4411.",
        llm_conn_id="pydanticai_default",
        toolsets=[ManagedAgentToolset(outer, tool_name="ask").prefixed("claims")],
    )

with DAG("per_tenant", schedule=None):

    @task
    def tenants(dag_run):
        return dag_run.conf["tenants"]

    @task.agent(llm_conn_id="pydanticai_default", toolsets=toolsets(f"aws_{TENANT}", f"gcp_{TENANT}"))
    def review(tenant):
        return "Review claim 4411."

    review.expand(tenant=tenants())

with DAG("as_the_worker", schedule=None):
    AgentOperator(
        task_id="review",
        prompt="Review claim 4411.",
        llm_conn_id="pydanticai_default",
        toolsets=toolsets(None, None),
    )
