"""What the Dag files share."""

from pydantic_ai import Agent

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.google import AgentEngineHook

try:
    from airflow.sdk import DAG, dag, task
except ImportError:  # Airflow 2
    from airflow import DAG
    from airflow.decorators import dag, task

__all__ = ["DAG", "ENGINE", "RUNTIME_ARN", "both_clouds", "dag", "on_aws", "on_google", "plain_task", "task"]

RUNTIME_ARN = "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/claims-AbCdE12345"
ENGINE = "projects/example-project/locations/us-central1/reasoningEngines/4411"


def on_aws(conn_id="aws_prod"):
    return BedrockAgentCoreHook(conn_id).agent(RUNTIME_ARN)


def on_google():
    return AgentEngineHook("gcp_prod").agent(ENGINE)


def both_clouds():
    return FailoverManagedAgentClient([on_aws(), on_google()])


def plain_task(*toolsets, **options):
    """Add a task that runs a pydantic-ai agent, with nothing from Apache's common-ai."""

    @task(**options)
    def review():
        return Agent("openai-chat:scripted", toolsets=toolsets).run_sync("Review claim 4411.").output

    return review()
