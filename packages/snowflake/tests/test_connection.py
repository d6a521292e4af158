"""Addresses and credentials."""

import base64
import socket
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import httpx2
import pytest
import requests
from airflow.providers.snowflake.hooks.snowflake import SnowflakeHook

from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentRequest, ManagedAgentTimeout
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators import Reply
from airflow_consult.snowflake import CortexAgentHook


def token_requests(emulator):
    return [request for request in emulator.requests if request.path.startswith("/oauth")]


@pytest.mark.parametrize("auth", ["token", "key_pair", "oauth"])
def test_64_first_calls_share_one_look_up_and_one_token(start, ask, monkeypatch, auth):
    emulator, look_ups, look_up = start(auth=auth), [], CortexAgentHook.get_connection
    counted = staticmethod(lambda conn_id: look_ups.append(conn_id) or look_up(conn_id))
    for hook_class in (CortexAgentHook, SnowflakeHook):
        monkeypatch.setattr(hook_class, "get_connection", counted)
    with ThreadPoolExecutor(64) as pool:
        texts = [response.text for response in pool.map(ask, map(str, range(64)))]
    assert texts == [f"You asked: {number}" for number in range(64)]
    assert len({invocation.headers["authorization"] for invocation in emulator.invocations}) == 1
    assert (look_ups, len(token_requests(emulator))) == (["cortex"], int(auth == "oauth"))


def test_an_expired_token_is_renewed(start, ask):
    emulator = start(auth="oauth")
    emulator.token_reply = Reply.json({"access_token": "expired", "expires_in": 0})
    with pytest.raises(ManagedAgentInvocationError, match="401"):
        ask()
    emulator.token_reply = None
    assert ask("again").text == "You asked: again"


def test_a_token_from_entra_is_reused(start, edit_connection, ask, monkeypatch):
    emulator, fetched = start(auth="oauth"), []
    connection = emulator.connection
    grant = requests.post(
        connection["extra"]["token_endpoint"],
        {"grant_type": "client_credentials"},
        auth=(connection["login"], connection["password"]),
    ).json()
    monkeypatch.setattr(
        SnowflakeHook,
        "get_azure_oauth_token",
        lambda _, conn_id: fetched.append(conn_id) or grant["access_token"],
    )
    edit_connection(emulator, {"azure_conn_id": "entra"})
    ask()
    ask()
    assert fetched == ["entra"]


@pytest.mark.parametrize(
    ("auth", "fields", "extra", "cause"),
    [
        ("token", {"password": "not-the-secret"}, {}, "401"),
        ("token", {"password": ""}, {}, "gives no token"),
        ("token", {"password": "not-the\nsecret"}, {}, "odd character"),
        ("token", {}, {"authenticator": "snowflake"}, "gives no token"),
        ("token", {}, {"authenticator": "snowflake", "private_key_content": "secret"}, "gives no token"),
        ("oauth", {"password": "not-the-secret"}, {}, "token endpoint answered 401"),
        ("oauth", {}, {"grant_type": "refresh_token"}, "'refresh_token' is missing"),
    ],
)
def test_bad_credentials_are_terminal_and_unquoted(start, edit_connection, ask, auth, fields, extra, cause):
    emulator = start(auth=auth)
    edit_connection(emulator, extra, **fields)
    with pytest.raises(ManagedAgentInvocationError, match=cause) as raised:
        ask()
    assert "secret" not in str(raised.value)
    assert not emulator.invocations


def test_a_throttled_token_endpoint_is_transient(start, ask):
    start(auth="oauth").token_reply = Reply.json({}, status=429)
    with pytest.raises(requests.HTTPError):
        ask()


def test_a_stalled_token_endpoint_keeps_no_call_waiting(start, ask):
    emulator = start(auth="oauth")
    emulator.token_reply = Reply.json({}).stalled()
    with ThreadPoolExecutor(3) as pool:
        calls = [pool.submit(ask, timeout=1.5) for _ in range(3)]
        assert all(isinstance(call.exception(10), ManagedAgentTimeout) for call in calls)
    assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))
    assert eventually(lambda: not emulator.in_flight)
    emulator.token_reply = None
    assert ask("again").text == "You asked: again"


def test_a_pasted_token_may_have_space_around_it(emulator, edit_connection, ask):
    edit_connection(emulator, password=f" {emulator.connection['password']}\r\n")
    assert ask("Hi").text == "You asked: Hi"


def test_the_role_and_warehouse_are_sent(emulator, edit_connection, ask):
    edit_connection(emulator, {"role": " READER ", "extra__snowflake__warehouse": "SMALL"})
    ask()
    headers = emulator.invocations[0].headers
    assert (headers["x-snowflake-role"], headers["x-snowflake-warehouse"]) == ("READER", "SMALL")


@pytest.mark.parametrize(
    ("extra", "url"),
    [
        ({"account": " MyOrg-My_Account "}, "myorg-my-account.snowflakecomputing.com"),
        ({"account": "xy12345", "region": "us-east-2.aws"}, "xy12345.us-east-2.aws.snowflakecomputing.com"),
        ({"account": "xy12345.snowflakecomputing.com"}, "xy12345.snowflakecomputing.com"),
        ({"host": "https://Private.example/"}, "private.example"),
        ({"host": "private.example", "port": 8443}, "private.example:8443"),
        ({"host": " ", "account": "a"}, "a.snowflakecomputing.com"),
    ],
)
def test_the_address_comes_from_the_extra(emulator, edit_connection, hook, extra, url):
    edit_connection(emulator, {"host": None, **extra})
    with hook.get_conn() as client:  # Building a client sends nothing.
        assert client.base_url == f"https://{url}"


@pytest.mark.parametrize(
    "extra",
    [
        {"account": "127.0.0.1/"},
        {"account": "a@127.0.0.1#"},
        {"account": None, "host": None},
        {"region": "a b"},
        {"host": "127.0.0.1/path"},
        {"host": "user:secret@127.0.0.1"},
        {"host": "http://127.0.0.1"},
        {"host": "127.0.0.1:99999"},
        {"host": "127.0.0.999"},
        {"proxy_host": "127.0.0.1?"},
        {"role": "A\r\nB: c"},
    ],
    ids=str,
)
def test_a_malformed_setting_is_named_and_nothing_is_sent(emulator, edit_connection, ask, extra):
    edit_connection(emulator, extra)
    with pytest.raises(ManagedAgentInvocationError, match=f"'cortex' .* {next(iter(extra))}") as raised:
        ask()
    assert "secret" not in str(raised.value)
    assert not emulator.requests


def test_the_connections_proxy_is_used(emulator, edit_connection, ask):
    with socket.create_server(("127.0.0.1", 0)) as proxy, ThreadPoolExecutor(1) as pool:
        proxy.settimeout(30)
        address = {"proxy_host": "127.0.0.1", "proxy_port": proxy.getsockname()[1]}
        edit_connection(emulator, {**address, "proxy_user": "zoe", "proxy_password": "p@ss/word"})
        call = pool.submit(ask)
        with proxy.accept()[0] as client:
            tunnel = client.recv(4096)
        assert isinstance(call.exception(), httpx2.TransportError)
    assert tunnel.startswith(f"CONNECT 127.0.0.1:{emulator.port} ".encode())
    assert base64.b64encode(b"zoe:p@ss/word") in tunnel


def test_get_conn_signs_requests_to_the_account_alone(start, hook):
    elsewhere, emulator = start(), start()
    with hook.get_conn() as client:
        thread = client.post("/api/v2/cortex/threads", json={}).json()["thread_id"]
        client.get(elsewhere.url)
    assert thread in emulator.threads
    assert "authorization" not in elsewhere.requests[0].headers


def test_there_are_no_credentials_without_a_connection():
    with pytest.raises(TypeError, match="snowflake_conn_id"):
        CortexAgentHook(None)


def test_binding_imports_no_provider_and_a_call_no_connector(emulator):
    program = """
import sys
from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.snowflake import CortexAgentHook

agent = CortexAgentHook("cortex").agent("D.S.A")
assert "airflow.providers.snowflake.hooks" not in sys.modules
assert "airflow_consult.contract.adapter.http" not in sys.modules
assert agent.invoke(ManagedAgentRequest(prompt="Hi")).text == "You asked: Hi"
assert "snowflake.connector" not in sys.modules
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_without_the_contract_there_is_a_client_but_no_agent(emulator):
    program = """
import sys
from airflow.exceptions import AirflowOptionalProviderFeatureException
sys.modules["airflow_consult.contract"] = None
from airflow_consult.snowflake import CortexAgentHook

hook = CortexAgentHook("cortex")
assert hook.get_conn().post("/api/v2/cortex/threads", json={}).is_success
try:
    hook.agent("D.S.A")
except AirflowOptionalProviderFeatureException as error:
    print(error)
"""
    printed = subprocess.run([sys.executable, "-c", program], check=True, stdout=subprocess.PIPE).stdout
    assert b"airflow-consult-snowflake[contract]" in printed


def test_the_certificate_is_checked_against_todays_authorities(emulator, ask, monkeypatch):
    ask()
    monkeypatch.delenv("SSL_CERT_FILE")
    CortexAgentHook("cortex").agent("D.S.A").invoke(ManagedAgentRequest(prompt="Hi"))
    monkeypatch.delenv("REQUESTS_CA_BUNDLE")
    with pytest.raises(ManagedAgentInvocationError, match="certificate"):
        CortexAgentHook("cortex").agent("D.S.A").invoke(ManagedAgentRequest(prompt="Hi"))
    assert len(emulator.requests) == 2


@pytest.mark.parametrize(
    ("account", "region", "host"),
    [
        ("xy123", "us-west-2", "xy123.snowflakecomputing.com"),
        ("xy123", "cn-north-1", "xy123.cn-north-1.snowflakecomputing.cn"),
        ("xy123.cn-north-1.aws", None, "xy123.cn-north-1.aws.snowflakecomputing.cn"),
        ("xy123.eu-west-1", "eu-west-1", "xy123.eu-west-1.snowflakecomputing.com"),
    ],
)
def test_the_host_is_the_one_that_snowflakes_connector_builds(
    emulator, edit_connection, hook, account, region, host
):
    edit_connection(emulator, {"account": account, "region": region, "host": None})
    assert hook.get_conn().base_url.host == host
