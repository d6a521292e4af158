"""A real ``BedrockAgentCoreApp`` and Strands agent, with a scripted model, behind the emulator."""

import json
import socket
import threading

import httpx2
import pytest
import uvicorn
from bedrock_agentcore.runtime import BedrockAgentCoreApp
from strands import Agent, tool
from strands.models import Model

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import ManagedAgentRequest, ManagedAgentUsage, bucket_of
from airflow_consult.devkit.emulators import Reply
from airflow_consult.devkit.emulators.agentcore import AgentCoreEmulator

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


def entrypoint(payload):
    """The payload's one key names the way in which the agent's author returns the result."""
    [(style, prompt)] = payload.items()
    agent = Agent(ScriptedModel(), tools=[lookup], system_prompt="A secret.", callback_handler=None)
    if style == "stream":
        return agent.stream_async(prompt)
    result = agent(prompt)
    return {"message": {"result": result.message}, "nested": {"output": {"message": result.message}}}.get(
        style, result
    )


@pytest.fixture(scope="module")
def container():
    app = BedrockAgentCoreApp()
    app.entrypoint(entrypoint)
    server = uvicorn.Server(uvicorn.Config(app, log_level="critical"))
    with socket.create_server(("127.0.0.1", 0)) as listener:
        thread = threading.Thread(target=server.run, args=([listener],))
        thread.start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}/invocations"
        server.should_exit = True
        thread.join()


@pytest.fixture
def consult(container, monkeypatch):
    def forward(invocation):
        reply = httpx2.post(container, json=invocation.body, timeout=60)
        if not reply.is_success:
            return emulator.container_error(reply.status_code)
        return Reply([reply.content], content_type=reply.headers["content-type"]).in_pieces(13)

    def consult(style, ending):
        agent = BedrockAgentCoreHook("aws").agent(emulator.agent_id, input_key=style)
        return agent.invoke(ManagedAgentRequest(prompt=ending))

    with AgentCoreEmulator() as emulator:
        emulator.script(forward)
        monkeypatch.setenv("AIRFLOW_CONN_AWS", json.dumps(emulator.connection))
        yield consult
        assert not emulator.open_sessions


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
