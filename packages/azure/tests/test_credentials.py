"""Whose token is sent, where to, and what happens when none can be had."""

import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests.certs
from azure.core.exceptions import AzureError
from azure.identity import ClientSecretCredential

from airflow_consult.azure import FoundryAgentHook
from airflow_consult.contract import (
    ManagedAgentInvocationError,
    ManagedAgentRequest,
    ManagedAgentTimeout,
    bucket_of,
)
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators import Reply
from airflow_consult.devkit.emulators.foundry import FoundryEmulator

DEFAULT = "azure_ai_agents_default"
REQUEST = ManagedAgentRequest(prompt="Hello", timeout=60)
NO_CREDENTIALS = {"login": None, "password": None}


def test_first_calls_share_one_token(emulator, ask):
    with ThreadPoolExecutor(64) as pool:
        assert len(set(pool.map(lambda number: ask(f"Question {number}").text, range(64)))) == 64
    assert len(emulator.entra.tokens) == 1


def test_warm_calls_reuse_their_connection(emulator, ask):
    ask()
    before = emulator.connections_accepted
    for _ in range(3):
        ask()
    assert emulator.connections_accepted == before


def test_a_token_is_renewed_before_it_expires(emulator, ask):
    emulator.entra.lifetime = 60
    ask()
    ask()
    first, second = (invocation.headers["authorization"] for invocation in emulator.invocations)
    assert first != second


def test_an_azure_connection_with_stray_spaces_works(emulator, define, ask):
    known = emulator.connection
    define(
        conn_type="azure",
        host=None,
        password=known["password"] + "\n",
        extra={"endpoint": f" {known['host']}/ "},
    )
    assert ask("Hello").text == "You asked: Hello"


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"password": "hunter2-is-wrong"}, "Invalid client secret"),
        ({"login": "stranger"}, "Application not found"),
        ({"extra": {"tenantId": "elsewhere"}}, "tenant"),
        ({"extra": {"tenantId": "not/a tenant"}}, "tenant"),
        ({"password": None}, "'foundry' has no password"),
        ({"login": "", "extra": {"tenantId": None}}, "has no login and no extra tenantId"),
        ({**NO_CREDENTIALS, "extra": {"tenantId": None}}, "'foundry' has no credentials"),
        ({"host": None}, "names no project"),
        ({"host": "http://127.0.0.1/api/projects/p"}, "is not a project endpoint"),
        ({"extra": {"authority": None, "cloud_environment": "Mars"}}, "unknown cloud_environment 'Mars'"),
    ],
)
def test_a_bad_connection_is_terminal(emulator, define, ask, worker_identities, change, message):
    define(**change)
    with pytest.raises(ManagedAgentInvocationError, match=message) as caught:
        ask()
    assert caught.value.never_ran
    assert "hunter2" not in str(caught.value)
    assert not emulator.invocations
    assert not worker_identities


@pytest.mark.parametrize(
    ("cloud", "authority"),
    [("AzureUSGovernment", "login.microsoftonline.us"), ("azurechinacloud", "login.chinacloudapi.cn")],
)
def test_the_cloud_chooses_the_authority(define, monkeypatch, cloud, authority):
    seen = {}
    monkeypatch.setattr(
        "azure.identity.ClientSecretCredential", lambda *_, **given: seen.update(given) or seen
    )
    define(extra={"authority": None, "cloud_environment": cloud})
    FoundryAgentHook("foundry").get_conn()
    assert seen["authority"] == authority


@pytest.mark.parametrize("how", ["no connection", "missing default", "default without credentials"])
def test_the_worker_acts_where_the_author_asked(emulator, define, monkeypatch, how):
    known, given = emulator.connection, []

    def worker_identity(**settings):
        given.append(settings.get("managed_identity_client_id"))
        principal = known["extra"]["tenantId"], known["login"], known["password"]
        return ClientSecretCredential(*principal, authority=emulator.url, disable_instance_discovery=True)

    monkeypatch.setattr("azure.identity.DefaultAzureCredential", worker_identity)
    if how == "default without credentials":
        define(DEFAULT, **NO_CREDENTIALS, extra={"tenantId": None, "managed_identity_client_id": "7"})
        hook = FoundryAgentHook()
    else:
        hook = FoundryAgentHook(None if how == "no connection" else DEFAULT, endpoint=known["host"])
    assert hook.agent("claims").invoke(REQUEST).text == "You asked: Hello"
    assert given == ["7" if how == "default without credentials" else None]


def test_a_managed_identity_that_a_connection_names_acts_alone(define, worker_identities):
    define(**NO_CREDENTIALS, extra={"tenantId": "", "managed_identity_client_id": "7"})
    FoundryAgentHook("foundry").get_conn()
    assert worker_identities == [{"client_id": "7"}]


def test_azure_government_has_a_scope_of_its_own(emulator, define, ask):
    emulator.entra.scope = "https://ai.azure.us/.default"
    define(extra={"cloud_environment": "AzureUSGovernment"})
    assert ask("Hello").text == "You asked: Hello"


def test_an_endpoint_does_not_excuse_a_missing_connection(emulator, worker_identities):
    hook = FoundryAgentHook("mistyped", endpoint=emulator.connection["host"])
    with pytest.raises(ManagedAgentInvocationError, match="'mistyped' does not exist"):
        hook.agent("claims").invoke(REQUEST)
    assert not worker_identities


@pytest.mark.parametrize(
    "outage",
    [
        Reply.json({"error": "temporarily_unavailable"}, status=429),
        Reply([b"<html>Busy</html>"], 503, "text/html"),
        Reply.json({"access_token": "half of this"}).cut(),
    ],
    ids=["429", "503", "cut"],
)
def test_an_outage_of_the_authority_is_transient(emulator, ask, outage):
    emulator.entra.reply = outage
    with pytest.raises(AzureError) as caught:
        ask()
    assert bucket_of(caught.value) == "transient"
    assert caught.value.never_ran
    assert [request.method for request in emulator.requests].count("POST") == 1
    emulator.entra.reply = None
    assert ask("Hello").text == "You asked: Hello"


@pytest.mark.parametrize("fault", [Reply.stalled, Reply.stalled_midway, Reply.dripping])
def test_a_stalled_token_request_ends_at_the_deadline(emulator, ask, fault):
    emulator.entra.lifetime = 60  # So short that every call asks for a new one.
    ask()
    emulator.requests.clear()
    emulator.entra.reply = fault(Reply.json({"access_token": "x" * 1000}))
    with ThreadPoolExecutor(3) as pool:
        errors = [future.exception() for future in [pool.submit(ask, timeout=1) for _ in range(3)]]
    assert all(isinstance(error, ManagedAgentTimeout) and error.never_ran for error in errors)
    assert emulator.requests[0].path.endswith("/token")
    assert eventually(lambda: not emulator.in_flight)
    assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))
    emulator.entra.reply = None
    assert ask("Hello").text == "You asked: Hello"


def test_the_secret_goes_to_no_untrusted_authority(emulator, ask, monkeypatch):
    monkeypatch.setenv("REQUESTS_CA_BUNDLE", requests.certs.where())
    with pytest.raises(ManagedAgentInvocationError, match="certificate is not trusted"):
        ask()
    assert not emulator.requests


def test_the_token_follows_no_redirect(emulator, ask):
    with FoundryEmulator() as elsewhere:
        emulator.script(Reply(status=307, headers={"Location": elsewhere.url + "/api/"}))
        with pytest.raises(ManagedAgentInvocationError, match="redirect"):
            ask()
        assert not elsewhere.requests
