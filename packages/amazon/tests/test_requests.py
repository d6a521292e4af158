"""What is sent, to whom, and under which credentials."""

import socket
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.contract import (
    FailoverManagedAgentClient,
    ManagedAgentInvocationError,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentTimeout,
)
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators.agentcore import ACCESS_KEY_ID, AgentCoreEmulator
from airflow_consult.devkit.scripted import ScriptedClient

ARN = AgentCoreEmulator.agent_id
REQUEST = ManagedAgentRequest(prompt="Review claim 4411")


@pytest.fixture
def worker_credentials(monkeypatch, emulator):
    """Give the worker an identity of its own that the emulator would accept."""
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", ACCESS_KEY_ID)
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "worker-secret")
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator.url)


@pytest.mark.parametrize(
    "arn",
    [
        "claims",
        "arn:aws:bedrock:us-east-1:123456789012:agent/claims",
        "arn:aws:bedrock-agentcore:us-east-1:1234:runtime/claims",
        "arn:aws:bedrock-agentcore:example.com/:123456789012:runtime/claims",
        f"{ARN}/../other",
        f"{ARN}/runtime-endpoint/1",
    ],
)
def test_a_malformed_arn_is_refused_when_bound(arn):
    with pytest.raises(ValueError, match="is not the ARN of an AgentCore agent") as caught:
        BedrockAgentCoreHook().agent(arn)
    assert repr(arn) in str(caught.value)


@pytest.mark.parametrize(
    ("partition", "region"), [("aws", "eu-west-1"), ("aws-cn", "cn-north-1"), ("aws-us-gov", "us-gov-west-1")]
)
def test_the_region_comes_from_the_arn(emulator, partition, region):
    arn = f"arn:{partition}:bedrock-agentcore:{region}:123456789012:runtime/claims"
    BedrockAgentCoreHook("aws").agent(f" {arn}\n").invoke(REQUEST)
    assert emulator.invocations[0].agent == arn
    assert f"/{region}/" in emulator.invocations[0].headers["authorization"]


def test_a_conflicting_region_is_refused_when_bound():
    with pytest.raises(ValueError, match="is in us-east-1, but the hook has region_name='eu-west-1'"):
        BedrockAgentCoreHook(region_name="eu-west-1").agent(ARN)


def test_an_endpoint_is_the_version_and_the_qualifier(emulator):
    agent = BedrockAgentCoreHook("aws").agent(f"{ARN}/runtime-endpoint/prod")
    assert agent.invoke(REQUEST).answered_by == ManagedAgentRef("aws.bedrock_agentcore", ARN, "prod")
    assert [request.query for request in emulator.requests] == [{"qualifier": "prod"}] * 2


@pytest.mark.parametrize("option", ["qualifier", "runtimeUserId", "accountId", "baggage", "agentRuntimeArn"])
def test_no_option_changes_the_target(option):
    with pytest.raises(ValueError, match=f"Unknown option '{option}'"):
        BedrockAgentCoreHook().agent(ARN, **{option: "other"})


def test_options_shape_the_request(emulator):
    agent = BedrockAgentCoreHook("aws").agent(ARN, input_key="question", traceId="bound")
    agent.invoke(ManagedAgentRequest(prompt="Café?", vendor_options={"traceId": "Root=1-abc"}))
    assert emulator.invocations[0].body == {"question": "Café?"}
    assert emulator.invocations[0].headers["x-amzn-trace-id"] == "Root=1-abc"


def test_messages_reach_an_agent_that_reads_either_key(emulator, agent):
    messages = [
        {"role": "user", "content": "Claim 1?"},
        {"role": "assistant", "content": "Paid."},
        {"role": "user", "content": [{"type": "text", "text": "And 2?"}]},
    ]
    agent.invoke(ManagedAgentRequest(messages=messages))
    assert emulator.invocations[0].body == {
        "messages": [
            {"role": role, "content": [{"type": "text", "text": text}]}
            for role, text in [("user", "Claim 1?"), ("assistant", "Paid."), ("user", "And 2?")]
        ],
        "prompt": "user: Claim 1?\n\nassistant: Paid.\n\nuser: And 2?",
    }


def test_any_session_id_maps_stably_and_stays_open(emulator, agent):
    fitting = "a-session-id-that-agentcore-takes-as-it-is"
    ids = ["manual__2027-01-02T00:00:00+00:00", "manual__2027-01-02T00:00:00_00:00", "é", "x" * 300, fitting]
    for session_id in ids * 2:
        assert agent.invoke(ManagedAgentRequest(prompt="Hi", session_id=session_id)).session_id == session_id
    assert len(emulator.open_sessions) == len(ids)
    assert fitting in emulator.open_sessions
    # Stored conversations depend on this very digest.
    assert (
        emulator.invocations[2].session_id == "named-4a99557e4033c3539de2eb65472017cad5f9557f7a0625a09f1c3f6e"
    )


@pytest.mark.parametrize("stored", ["jwt.token", " Bearer jwt.token\r\n"])
def test_a_bearer_token_replaces_the_signature(connect, stored):
    with AgentCoreEmulator(bearer_token="jwt.token") as emulator:
        connect(emulator, bearer_token=stored)
        BedrockAgentCoreHook("aws").agent(ARN).invoke(REQUEST)
    assert [request.headers["authorization"] for request in emulator.requests] == ["Bearer jwt.token"] * 2


@pytest.mark.parametrize("stored", ["", None, "two words"])
def test_an_unusable_bearer_token_never_falls_back_to_a_signature(emulator, connect, agent, stored):
    connect(emulator, bearer_token=stored)
    with pytest.raises(ManagedAgentInvocationError, match="bearer_token"):
        agent.invoke(REQUEST)
    assert not emulator.requests


@pytest.mark.usefixtures("worker_credentials")
def test_the_worker_signs_only_where_the_author_asked(emulator):
    with pytest.raises(ManagedAgentInvocationError, match="'aws_prod' does not exist"):
        BedrockAgentCoreHook("aws_prod").agent(ARN).invoke(REQUEST)
    with pytest.raises(Exception, match="aws_prod"):
        BedrockAgentCoreHook("aws_prod", region_name="us-east-1").get_conn()
    assert not emulator.requests
    for hook in (BedrockAgentCoreHook(None), BedrockAgentCoreHook()):
        assert hook.agent(ARN).invoke(REQUEST).text == "You asked: Review claim 4411"


def test_no_credentials_are_terminal(emulator, monkeypatch, tmp_path):
    monkeypatch.setenv("AWS_ENDPOINT_URL", emulator.url)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", str(tmp_path / "none"))
    monkeypatch.setenv("AWS_CONFIG_FILE", str(tmp_path / "none"))
    monkeypatch.delenv("AWS_ACCESS_KEY_ID", raising=False)
    with pytest.raises(ManagedAgentInvocationError, match="Unable to locate credentials"):
        BedrockAgentCoreHook(None).agent(ARN).invoke(REQUEST)


def test_get_conn_gives_the_sdk_client(emulator):
    client = BedrockAgentCoreHook("aws", config={"read_timeout": 7}).get_conn()
    assert client.meta.service_model.service_name == "bedrock-agentcore"
    assert (client.meta.endpoint_url, client.meta.config.read_timeout) == (emulator.url, 7)


def test_repr_is_pinned():
    """Toolset ids in durable journals digest it."""
    agent = BedrockAgentCoreHook("aws", region_name="us-east-1").agent(ARN, text_key="answer")
    hook = "BedrockAgentCoreHook(aws_conn_id='aws', region_name='us-east-1')"
    assert repr(agent) == f"{hook}.agent('{ARN}', text_key='answer')"


def test_repr_hides_a_proxy_password():
    hook = BedrockAgentCoreHook("aws", config={"proxies": {"https": "http://me:hunter2@127.0.0.1:1"}})
    assert repr(hook) == "BedrockAgentCoreHook(aws_conn_id='aws', config=...)"


def test_the_connection_is_read_once_and_sockets_are_reused(emulator, agent, monkeypatch):
    lookups = []
    look_up = BedrockAgentCoreHook.get_connection
    monkeypatch.setattr(
        BedrockAgentCoreHook, "get_connection", lambda _, id: lookups.append(id) or look_up(id)
    )
    with ThreadPoolExecutor(32) as pool:
        list(pool.map(agent.invoke, [REQUEST] * 96))
    assert lookups == ["aws"]
    assert emulator.connections_accepted <= 32


def test_the_deadline_covers_assuming_a_role(emulator, connect):
    BedrockAgentCoreHook("aws").agent(ARN).invoke(REQUEST)  # Pays for the imports.
    with socket.create_server(("127.0.0.1", 0)) as silent_sts:
        connect(
            emulator,
            role_arn="arn:aws:iam::123456789012:role/claims",
            service_config={"sts": {"endpoint_url": f"http://127.0.0.1:{silent_sts.getsockname()[1]}"}},
        )
        with pytest.raises(ManagedAgentTimeout):
            BedrockAgentCoreHook("aws").agent(ARN).invoke(ManagedAgentRequest(prompt="Hi", timeout=1.5))
        assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))
    assert len(emulator.invocations) == 1


@pytest.mark.skipif(sys.platform != "linux", reason="Only Linux tells that a socket is still connecting.")
def test_a_stall_on_connect_never_ran_and_needs_no_release(emulator, connect, caplog):
    BedrockAgentCoreHook("aws").agent(ARN).invoke(REQUEST)  # Pays for the imports.
    # One connection fills the queue, so the next is never accepted.
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as full,
        socket.create_connection(full.getsockname()),
    ):
        connect(emulator, endpoint_url=f"http://127.0.0.1:{full.getsockname()[1]}")
        members = [BedrockAgentCoreHook("aws").agent(ARN), ScriptedClient("Covered")]
        group = FailoverManagedAgentClient(members, at_most_once=True)
        assert group.invoke(ManagedAgentRequest(prompt="Hi", timeout=1.5)).text == "Covered"
    assert "Could not release" not in caplog.text
