"""Recorded replies and every AWS error, through boto3."""

import json
from pathlib import Path

import pytest
from botocore.exceptions import ClientError

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import (
    ManagedAgentInvocationError,
    ManagedAgentRequest,
    ManagedAgentUsage,
    bucket_of,
)
from airflow_consult.devkit.emulators import Reply
from airflow_consult.devkit.emulators.agentcore import HarnessEmulator

RECORDINGS = Path(__file__).parents[3] / "tests_integration" / "data" / "recordings"
CASES = [case for case in json.loads((RECORDINGS / "index.json").read_text()) if case["vendor"] == "amazon"]
REQUEST = ManagedAgentRequest(prompt="Review claim 4411")


def outcome(agent, request=REQUEST):
    try:
        return {"text": agent.invoke(request).text}
    except Exception as error:
        return {"bucket": bucket_of(error)}


@pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])
def test_recording(emulator, case):
    body = (RECORDINGS / case["body_file"]).read_bytes()
    emulator.script(
        Reply([body], case["status"], case["content_type"], case.get("headers", {})).in_pieces(50)
    )
    agent = BedrockAgentCoreHook("aws").agent(emulator.agent_id, **case.get("options", {}))
    assert outcome(agent) == case["expected"]
    assert not emulator.open_sessions


@pytest.mark.parametrize("code", ["ExpiredTokenException", "InvalidSignatureException"])
def test_a_terminal_error_names_the_agent_the_cause_the_remedy_and_the_request(emulator, agent, code):
    emulator.script(emulator.error(code, f"Cannot run {REQUEST.prompt!r}"))
    with pytest.raises(ManagedAgentInvocationError) as caught:
        agent.invoke(REQUEST)
    message = str(caught.value)
    assert message.startswith(f"{emulator.agent_id} on aws.bedrock_agentcore: ")
    assert f"{code} (403): Cannot run '[prompt]'. Check the connection's credentials" in message
    assert "(request id " in message


@pytest.mark.parametrize(
    ("status", "bucket"), [(400, "terminal"), (408, "transient"), (429, "transient"), (502, "transient")]
)
def test_a_container_error_is_sorted_by_its_own_status(emulator, agent, status, bucket):
    emulator.script(emulator.container_error(status))
    assert outcome(agent) == {"bucket": bucket}


@pytest.mark.parametrize("code", ["RetryableConflictException", "RuntimeClientError", "ThrottlingException"])
def test_a_transient_error_is_botocores_own_and_is_sent_once(emulator, connect, agent, code):
    connect(emulator, config_kwargs={"retries": {"max_attempts": 5, "mode": "adaptive"}})
    emulator.script(emulator.error(code))
    with pytest.raises(ClientError, match=code):
        agent.invoke(REQUEST)
    assert len(emulator.invocations) == 1


class TestHarness:
    @pytest.fixture
    def emulator(self, connect):
        with HarnessEmulator() as emulator:
            connect(emulator)
            yield emulator

    def test_gives_the_last_turn_and_the_usage_of_all(self, emulator, agent):
        emulator.script(emulator.stream("Covered ✓").in_pieces(9))
        response = agent.invoke(REQUEST)
        assert (response.text, response.usage) == ("Covered ✓", ManagedAgentUsage(22, 14))
        assert emulator.invocations[0].body["messages"] == [
            {"role": "user", "content": [{"text": REQUEST.prompt}]}
        ]
        assert not emulator.open_sessions

    def test_memory_is_shared_only_within_a_conversation_or_a_named_actor(self, emulator, agent):
        for fields in [{}, {}, *[{"session_id": "a"}] * 2, {"vendor_options": {"actor_id": "acme"}}]:
            agent.invoke(ManagedAgentRequest(prompt="Go", **fields))
        first, second, turn, next_turn, named = (each.body["actorId"] for each in emulator.invocations)
        assert len({first, second, turn}) == 3
        assert (next_turn, named) == (turn, "acme")

    @pytest.mark.parametrize("cause", ["AccessDeniedException", "ValidationException"])
    def test_a_lasting_error_of_its_model_is_terminal(self, emulator, agent, cause):
        emulator.script(emulator.crashed("runtimeClientError", f"An error occurred ({cause}) in the model"))
        assert outcome(agent) == {"bucket": "terminal"}

    @pytest.mark.parametrize(
        ("reason", "bucket"),
        [
            ("content_filtered", "rejected"),
            ("max_tokens", "terminal"),
            ("max_iterations_exceeded", "terminal"),
            ("timeout_exceeded", "terminal"),
            ("tool_use", "terminal"),
            ("interrupted", "terminal"),
        ],
    )
    def test_an_unfinished_turn_is_an_error(self, emulator, agent, reason, bucket):
        emulator.script(emulator.ending("The claim is", reason))
        assert outcome(agent) == {"bucket": bucket}

    @pytest.mark.parametrize(
        ("code", "bucket"),
        [
            ("internalServerException", "transient"),
            ("runtimeClientError", "transient"),
            ("validationException", "terminal"),
        ],
    )
    def test_an_error_in_the_stream_wins(self, emulator, agent, code, bucket):
        emulator.script(emulator.crashed(code))
        assert outcome(agent) == {"bucket": bucket}

    def test_a_stream_that_ends_early_is_an_error(self, emulator, agent):
        whole = emulator.answer("The claim is covered.")
        emulator.script(Reply(whole.chunks[:2], content_type=whole.content_type))
        assert "bucket" in outcome(agent)

    def test_the_reply_is_bounded(self, emulator, agent):
        emulator.script(emulator.answer("x" * 5000))
        request = ManagedAgentRequest(prompt="Go", vendor_options={"max_response_bytes": 1000})
        with pytest.raises(ManagedAgentInvocationError, match="max_response_bytes"):
            agent.invoke(request)

    def test_a_system_message_is_refused(self, emulator, agent):
        with pytest.raises(ValueError, match="'system'"):
            agent.invoke(ManagedAgentRequest(messages=[{"role": "system", "content": "Be brief."}]))
        assert not emulator.requests
