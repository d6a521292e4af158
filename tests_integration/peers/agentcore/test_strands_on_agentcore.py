"""AWS's own servers around a real Strands agent, with a scripted model."""

import json

import pytest
from ag_ui_strands import StrandsAgent
from bedrock_agentcore.runtime import BedrockAgentCoreApp
from bedrock_agentcore.runtime.a2a import build_a2a_app
from bedrock_agentcore.runtime.ag_ui import build_ag_ui_app
from strands import Agent, tool
from strands.models import Model
from strands.multiagent.a2a.executor import StrandsA2AExecutor

from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentUsage, bucket_of

ANSWER = "Claim 4411 is covered ✓\u2028in full."


@tool
def lookup(claim: str) -> str:
    """Find the policy of a claim."""
    return f"policy 77 covers {claim}"


class ScriptedModel(Model):
    """Calls the tool, thinks, and then ends its turn in the way that the prompt names."""

    def update_config(self, **config):
        pass

    def get_config(self):
        return {}

    def structured_output(self, *args, **kwargs):
        raise NotImplementedError

    async def stream(self, messages, *args, **kwargs):
        ending = messages[0]["content"][0]["text"]
        yield {"messageStart": {"role": "assistant"}}
        if len(messages) == 1:
            ending = "tool_use"
            yield {"contentBlockDelta": {"delta": {"text": "Let me check. "}}}
            yield {"contentBlockStop": {}}
            yield {"contentBlockStart": {"start": {"toolUse": {"name": "lookup", "toolUseId": "t1"}}}}
            yield {"contentBlockDelta": {"delta": {"toolUse": {"input": json.dumps({"claim": "4411"})}}}}
        else:
            yield {"contentBlockDelta": {"delta": {"reasoningContent": {"text": "Private reasoning."}}}}
            yield {"contentBlockStop": {}}
            yield {"contentBlockDelta": {"delta": {"text": ANSWER}}}
        if ending == "crash":
            raise RuntimeError("The model failed")
        yield {"contentBlockStop": {}}
        yield {"messageStop": {"stopReason": ending}}
        usage = {"inputTokens": 11, "outputTokens": 7, "totalTokens": 18}
        yield {"metadata": {"usage": usage, "metrics": {"latencyMs": 1}}}


def new_agent():
    settings = {"name": "Claims", "description": "Judges claims.", "system_prompt": "A secret."}
    return Agent(ScriptedModel(), tools=[lookup], callback_handler=None, **settings)


def app_of(entrypoint):
    app = BedrockAgentCoreApp()
    app.entrypoint(entrypoint)
    return app


def entrypoint(payload):
    """The payload's one key names the way in which the agent's author returns the result."""
    [(style, prompt)] = payload.items()
    agent = new_agent()
    if style == "stream":
        return agent.stream_async(prompt)
    result = agent(prompt)
    return {"message": {"result": result.message}, "nested": {"output": {"message": result.message}}}.get(
        style, result
    )


@pytest.fixture
def consult(deploy):
    consult = deploy(lambda: app_of(entrypoint))
    return lambda style, ending: consult(ending, input_key=style)


@pytest.mark.parametrize("style", ["stream", "message", "nested", "result"])
def test_every_style_gives_the_final_answer(consult, style):
    assert consult(style, "end_turn").text.rstrip("\n") == ANSWER


def test_a_stream_gives_the_usage_of_every_turn(consult):
    assert consult("stream", "end_turn").usage == ManagedAgentUsage(22, 14)


@pytest.mark.parametrize(
    ("style", "ending", "bucket"),
    [
        ("stream", "guardrail_intervened", "rejected"),
        ("stream", "max_tokens", "terminal"),
        ("stream", "crash", "terminal"),
        ("message", "crash", "transient"),
    ],
)
def test_failures_reach_their_bucket(consult, style, ending, bucket):
    with pytest.raises(Exception, match=r"claims-|RuntimeClientError") as caught:
        consult(style, ending)
    assert bucket_of(caught.value) == bucket


def test_an_entrypoint_gets_nested_fields_headers_and_its_session(deploy):
    tenant = "X-Amzn-Bedrock-AgentCore-Runtime-Custom-Tenant"

    def entrypoint(payload, context):
        headers = {name.lower(): value for name, value in context.request_headers.items()}
        same_session = payload["sid"] == context.session_id
        return f"{payload['input']['prompt']} {payload['actor']} {headers[tenant.lower()]} {same_session}"

    options = {"inputs": {"actor": "ann"}, "session_key": "sid", "headers": {tenant: "acme"}}
    consult = deploy(lambda: app_of(entrypoint))
    assert consult("Hi", input_key="input.prompt", **options).text == "Hi ann acme True"


def test_messages_can_be_handed_straight_to_the_agent(deploy):
    consult = deploy(lambda: app_of(lambda payload: new_agent().stream_async(payload["messages"])))
    assert consult([{"role": "user", "content": "end_turn"}]).text == ANSWER


@pytest.mark.parametrize(
    ("protocol", "path", "build_app"),
    [
        ("a2a", "/", lambda: build_a2a_app(StrandsA2AExecutor(new_agent()))),
        ("ag_ui", "/invocations", lambda: build_ag_ui_app(StrandsAgent(new_agent(), name="claims"))),
    ],
)
def test_a_protocol_is_reached_with_its_option_and_named_without_it(deploy, protocol, path, build_app):
    consult = deploy(build_app, path)
    assert consult("end_turn", protocol=protocol).text.strip() == ANSWER
    with pytest.raises(ManagedAgentInvocationError, match=rf'protocol=.*"{protocol}"'):
        consult("end_turn")
