"""Review an insurance claim: read it from S3, ask a policy agent that runs on two clouds, and decide."""

from typing import Any, Literal

from airflow.providers.amazon.aws.hooks.s3 import S3Hook
from pydantic import BaseModel
from pydantic_ai import Agent

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.devkit.demo import scripted_model
from airflow_consult.google import AgentEngineHook
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

try:
    from airflow.sdk import DAG, task
except ImportError:  # Airflow 2.
    from airflow import DAG
    from airflow.decorators import task  # type: ignore[attr-defined, no-redef]

# The model may call one method of the hook, on one bucket. A wrong key goes back to it.
claim_files = HookToolset(
    S3Hook("claim_files"),
    allowed_methods=["read_key"],
    pinned_arguments={"bucket_name": "claims"},
)

# The same agent is deployed twice. The model sees one tool, whichever answers.
primary = BedrockAgentCoreHook("aws_agents").agent(
    "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/policies-AbCdE12345"
)
standby = AgentEngineHook("gcp_agents").agent(
    "projects/example-project/locations/us-central1/reasoningEngines/4411"
)
policy_agent = ManagedAgentToolset(
    FailoverManagedAgentClient([primary, standby]),
    tool_name="ask_policy_agent",
    description="Says what a policy covers, with its limit and deductible. Give it the policy's number.",
    timeout=120,
)


class Decision(BaseModel):
    verdict: Literal["approve", "deny", "refer"]
    payout: int
    reason: str


with DAG("review_claim", schedule=None, params={"claim": "4411", "model": "scripted"}) as dag:

    @task
    def review(**context: Any) -> dict[str, Any]:
        claim, model = context["params"]["claim"], context["params"]["model"]
        agent = Agent(
            scripted_model() if model == "scripted" else model,
            instructions="Read the claim, ask what its policy covers, and decide what to pay, in dollars.",
            toolsets=[claim_files, policy_agent],
            output_type=Decision,
            retries=2,
        )
        result = agent.run_sync(f"Review the claim in the file {claim}.txt")
        return {"decision": result.output.model_dump(), "messages": result.all_messages_json().decode()}

    review()
