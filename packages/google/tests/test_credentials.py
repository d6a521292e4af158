"""Whose token is sent, and what happens when there is none to be had."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from google.api_core.exceptions import ServiceUnavailable
from google.auth.exceptions import RefreshError

from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentTimeout
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators import Reply
from airflow_consult.google import AgentEngineHook


@pytest.fixture
def worker_credentials(emulator, monkeypatch):
    """Give the worker credentials of its own, which the emulator would accept."""
    monkeypatch.setenv("GOOGLE_APPLICATION_CREDENTIALS", emulator.connection["extra"]["key_path"])


def agent_on(emulator, conn_id="gcp", **settings):
    return AgentEngineHook(conn_id, api_endpoint=emulator.api_endpoint, **settings).agent(emulator.agent_id)


def test_first_calls_share_one_token_and_one_look_up(emulator, bind, ask):
    agent = bind()
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(lambda _: ask(agent=agent), range(64)))
    assert len(emulator.requests) == 1
    assert len(emulator.calls) == 1 + 3 * 64


def test_a_token_that_is_about_to_expire_is_replaced(start, bind, ask):
    emulator, agent = start(framework="custom"), bind(class_method="query")
    emulator.token_lifetime = 5
    ask(agent=agent)
    emulator.token_lifetime = 3600
    ask(agent=agent)
    ask(agent=agent)
    assert len(emulator.requests) == 2


@pytest.mark.parametrize("reply", [Reply.json({"error": "invalid_grant"}, status=400), Reply.json({})])
def test_a_refused_key_is_terminal(emulator, ask, reply):
    emulator.overrides["token"] = reply
    with pytest.raises(ManagedAgentInvocationError, match="refused the credentials") as caught:
        ask()
    assert caught.value.never_ran


def test_an_outage_of_the_token_endpoint_is_transient_and_asked_once(emulator, ask):
    emulator.overrides["token"] = Reply.json({}, status=503)
    with pytest.raises(RefreshError):
        ask()
    assert len(emulator.requests) == 1


@pytest.mark.parametrize("fault", [Reply.stalled, Reply.dripping])
def test_the_deadline_covers_the_token(emulator, bind, ask, fault):
    emulator.token_lifetime = 5
    agent = bind()
    ask(agent=agent)
    emulator.overrides["token"] = fault(Reply.json({"access_token": "x" * 1000}))
    with ThreadPoolExecutor(3) as pool:
        outcomes = [pool.submit(ask, agent=agent, timeout=0.5) for _ in range(3)]
    assert all(isinstance(each.exception(), ManagedAgentTimeout) for each in outcomes)
    assert eventually(lambda: not emulator.in_flight)
    assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))


@pytest.mark.usefixtures("worker_credentials")
@pytest.mark.parametrize(
    "connection",
    [
        {"conn_type": "google_cloud_platform", "extra": {"keyfile_dict": "{not json"}},
        {"conn_type": "google_cloud_platform", "extra": {"keyfile_dict": {"type": "service_account"}}},
        {"conn_type": "google_cloud_platform", "extra": {"key_path": "/no/such/key.json"}},
        {"conn_type": "aws", "login": "AKIAEXAMPLE"},
    ],
)
def test_a_connection_with_no_usable_key_sends_nothing(emulator, ask, monkeypatch, connection):
    monkeypatch.setenv("AIRFLOW_CONN_GCP", json.dumps(connection))
    with pytest.raises(ManagedAgentInvocationError, match="'gcp' gives no credentials"):
        ask(agent=agent_on(emulator))
    assert not emulator.requests


@pytest.mark.usefixtures("worker_credentials")
@pytest.mark.parametrize("conn_id", [None, "keyless"])
def test_the_workers_credentials_are_used_when_asked_for(emulator, ask, monkeypatch, conn_id):
    monkeypatch.setenv("AIRFLOW_CONN_KEYLESS", json.dumps({"conn_type": "google_cloud_platform"}))
    assert ask("Hello", agent=agent_on(emulator, conn_id)).text == "You asked: Hello"


def test_the_key_may_be_in_the_connection(emulator, ask, monkeypatch):
    extra = {"keyfile_dict": Path(emulator.connection["extra"]["key_path"]).read_text()}
    monkeypatch.setenv("AIRFLOW_CONN_GCP", json.dumps({"conn_type": "google_cloud_platform", "extra": extra}))
    assert ask("Hello", agent=agent_on(emulator)).text == "You asked: Hello"


def test_the_signed_assertion_follows_no_redirect(start, ask):
    elsewhere, emulator = start(), start()
    token_uri = json.loads(Path(elsewhere.connection["extra"]["key_path"]).read_text())["token_uri"]
    emulator.overrides["token"] = Reply.json({}, status=307, headers={"Location": token_uri})
    with pytest.raises(ManagedAgentInvocationError):
        ask()
    assert not elsewhere.requests


def test_an_endpoint_with_no_scheme_is_never_sent_plain_text(emulator, ask):
    agent = AgentEngineHook("gcp", api_endpoint=f"127.0.0.1:{emulator.port}").agent(emulator.agent_id)
    with pytest.raises(ServiceUnavailable):
        ask(agent=agent)
    assert not emulator.calls


def test_the_quota_project_is_sent(emulator, ask):
    ask(agent=agent_on(emulator, quota_project_id="billing-project"))
    assert {call.metadata["x-goog-user-project"] for call in emulator.calls} == {"billing-project"}


def test_an_impersonated_account_gives_the_token(emulator, ask, monkeypatch):
    asked = []

    def impersonate(credentials, request):
        asked.append(credentials.service_account_email)
        credentials.token = "not-the-keys-own"

    monkeypatch.setattr("google.auth.impersonated_credentials.Credentials.refresh", impersonate)
    chain = ["first@example-project.iam.example", "last@example-project.iam.example"]
    with pytest.raises(ManagedAgentInvocationError, match="UNAUTHENTICATED"):
        ask(agent=agent_on(emulator, impersonation_chain=chain))
    assert asked == chain[-1:]
