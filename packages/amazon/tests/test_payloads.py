"""Runtimes whose own code decides what a request must look like."""

import pytest

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import (
    FailoverManagedAgentClient,
    ManagedAgentInvocationError,
    ManagedAgentRequest,
)
from airflow_consult.devkit.emulators import Reply
from airflow_consult.devkit.emulators.agentcore import (
    AgentCoreA2AEmulator,
    AgentCoreEmulator,
    HarnessEmulator,
)

ARN = AgentCoreEmulator.agent_id
TENANT = "X-Amzn-Bedrock-AgentCore-Runtime-Custom-Tenant"


def bind(arn=ARN, **options):
    return BedrockAgentCoreHook("aws").agent(arn, **options)


def ask(agent, **fields):
    return agent.invoke(ManagedAgentRequest(prompt="Covered?", **fields))


def test_the_payload_takes_the_shape_that_the_entrypoint_reads(emulator):
    inputs = {"input.actor_id": "ann", "input": {"mode": "fast"}, "limit": 3}
    agent = bind(input_key="input.prompt", inputs=inputs, session_key="sessionId", headers={TENANT: "acme"})
    ask(agent, vendor_options={"inputs": {"limit": 4}})
    [sent] = emulator.invocations
    assert sent.body == {
        "input": {"prompt": "Covered?", "actor_id": "ann", "mode": "fast"},
        "limit": 4,
        "sessionId": sent.session_id,
    }
    assert sent.headers[TENANT.lower()] == "acme"
    assert TENANT.lower() in sent.headers["authorization"]  # It is signed.


def test_values_are_templates_and_are_rendered_once(emulator):
    agent = bind(inputs={"who": ["{{ t }}"]}, headers={TENANT: "{{ t }}"})
    with pytest.raises(ManagedAgentInvocationError, match="still holds the template"):
        ask(agent)
    ask(agent.rendered(lambda _: "{{ 7*7 }}"))
    [sent] = emulator.invocations
    assert (sent.body["who"], sent.headers[TENANT.lower()]) == (["{{ 7*7 }}"], "{{ 7*7 }}")


def test_a_rendered_value_cannot_add_a_header(emulator):
    with pytest.raises(ValueError, match="one line"):
        ask(bind(headers={TENANT: "{{ t }}"}).rendered(lambda _: "a\r\nAuthorization: b"))
    assert not emulator.requests


@pytest.mark.parametrize(
    ("arn", "options", "words"),
    [
        (ARN, {"headers": {"Authorization": "x"}}, "reserved"),
        (ARN, {"headers": {"X-Amzn-Bedrock-AgentCore-Runtime-User-Id": "x"}}, "reserved"),
        (ARN, {"inputs": {"prompt": "x"}}, "two values"),
        (ARN, {"input_key": "a..b"}, "empty part"),
        (ARN, {"protocol": "a2a", "inputs": {"a": 1}}, "no use for inputs"),
        (ARN, {"protocol": "mcp"}, "protocol"),
        (ARN, {"reply_format": "xml"}, "reply_format"),
        (ARN, {"actor_id": "ann"}, "for a harness"),
        (HarnessEmulator.agent_id, {"inputs": {"a": 1}}, "no payload"),
    ],
)
def test_an_option_that_cannot_work_is_refused_when_bound(arn, options, words):
    with pytest.raises(ValueError, match=words):
        bind(arn, **options)


def test_reply_format_turns_the_guessing_off(emulator):
    verdict = {"status": "failed", "reason": "Pads worn"}
    emulator.script(Reply.json(verdict))
    assert ask(bind(reply_format="json")).structured == verdict


def test_ag_ui_gets_a_run_input(emulator):
    events = ["RUN_STARTED", "TEXT_MESSAGE_START", "TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_END", "RUN_FINISHED"]
    emulator.script(Reply.events({"type": kind, "messageId": "m", "delta": "Yes."} for kind in events))
    assert ask(bind(protocol="ag_ui", inputs={"forwardedProps.tenant": "acme"})).text == "Yes."
    [sent] = emulator.invocations
    assert (sent.prompt, sent.body["threadId"]) == ("Covered?", sent.session_id)
    assert sent.body["forwardedProps"] == {"tenant": "acme"}


@pytest.mark.parametrize("token", [None, "a.made-up.jwt"])
@pytest.mark.parametrize("version", ["0.3", "1.0"])
def test_a2a_is_reached_in_either_version_under_either_sign_in(connect, version, token):
    with AgentCoreA2AEmulator(version=version, bearer_token=token) as emulator:
        connect(emulator)
        assert ask(bind(protocol="a2a")).text == "You asked: Covered?"
        assert (len(emulator.invocations), emulator.open_sessions) == (1, set())


def test_a_protocols_refusal_names_the_option(connect, emulator):
    emulator.script(emulator.container_error(422))
    with pytest.raises(ManagedAgentInvocationError, match='protocol="a2a" or "ag_ui"'):
        ask(bind())
    with AgentCoreA2AEmulator() as a2a:
        connect(a2a)
        with pytest.raises(ManagedAgentInvocationError, match='protocol="a2a"'):
            ask(bind())


def test_two_connections_to_one_runtime_can_be_told_apart(emulator, connect, caplog):
    connect(emulator, "other")
    emulator.script(emulator.failure("unavailable"), emulator.answer("Yes."))
    group = FailoverManagedAgentClient([bind(), BedrockAgentCoreHook("other").agent(ARN)])
    ask(group)
    for words in (group.ref.name, caplog.text):
        assert "via aws" in words
        assert "via other" in words
    assert "request id" in caplog.text
