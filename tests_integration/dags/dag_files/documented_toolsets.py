"""The toolsets and calls that Apache Airflow's documentation shows, with only their imports changed.

Each is given a plain task here, so that it runs on releases without common-ai too.
"""

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from airflow.providers.http.hooks.http import HttpHook
from claims import DAG, RUNTIME_ARN, on_aws, on_google, plain_task, task

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import FailoverManagedAgentClient, ManagedAgentRequest
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

with DAG("http", schedule=None):
    http_hook = HttpHook(http_conn_id="my_api")

    toolset = HookToolset(
        http_hook,
        allowed_methods=["run"],
        tool_name_prefix="http_",
    )
    plain_task(toolset)

with DAG("pinned_bucket", schedule=None):
    reports = HookToolset(
        S3Hook(aws_conn_id="aws_default"),
        allowed_methods=["list_keys", "read_key"],
        pinned_arguments={"bucket_name": "acme-reports"},
    )
    plain_task(reports)

with DAG("read_only_pair", schedule=None):
    s3_hook = S3Hook(aws_conn_id="aws_reports_reader")
    plain_task(
        HookToolset(
            s3_hook,
            allowed_methods=["list_keys", "read_key"],
            tool_name_prefix="s3_",
        )
    )

with DAG("one_agent", schedule=None):
    claims = BedrockAgentCoreHook(aws_conn_id="aws_prod").agent(RUNTIME_ARN)
    toolset = ManagedAgentToolset(
        claims,
        tool_name="ask_claims_agent",
        description="Reviews an insurance claim and returns a coverage determination.",
    )
    plain_task(toolset)

with DAG("direct_call", schedule=None):

    @task
    def summarize():
        response = claims.invoke(ManagedAgentRequest(prompt="Summarize claim 4411"))
        return {"text": response.text, "raw": response.raw}

    summarize()

with DAG("resilient", schedule=None):
    bedrock_claims, vertex_claims = on_aws(), on_google()
    resilient = ManagedAgentToolset(
        FailoverManagedAgentClient([bedrock_claims, vertex_claims]),
        tool_name="ask_claims_agent",
        description="Reviews an insurance claim and returns a coverage determination.",
    )
    plain_task(resilient)
