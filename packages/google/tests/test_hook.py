"""The hook as a Dag file sees it, and the host that it chooses."""

import gc
import re
import subprocess
import sys

import pytest

from airflow_consult.google import AgentEngineHook

NAME = "projects/p/locations/us-central1/reasoningEngines/1"


def test_binding_imports_no_sdk():
    program = f"""
import sys
from airflow_consult.google import AgentEngineHook
AgentEngineHook("gcp").agent({NAME!r}, text_key="answer")
heavy = ("google.auth", "google.cloud.aiplatform", "airflow.providers.google.common")
assert not [name for name in sys.modules if name.startswith(heavy)]
"""
    subprocess.run([sys.executable, "-c", program], check=True)


def test_a_call_leaves_the_collector_on(emulator, ask):
    ask()
    assert gc.isenabled()


@pytest.mark.parametrize(
    "name", [f" {NAME}\r\n", NAME.replace("/p/", "/example.com:p/"), NAME.replace("/p/", "/42/")]
)
def test_ordinary_names_are_taken(name):
    assert AgentEngineHook().agent(name).ref.name == name.strip()


@pytest.mark.parametrize("name", ["4411", f"{NAME}/operations/2", f"{NAME}/runtimeRevisions/2", NAME[:-1]])
def test_a_malformed_name_is_refused(name):
    with pytest.raises(ValueError, match=f"{name}.*projects/PROJECT"):
        AgentEngineHook().agent(name)


@pytest.mark.parametrize("location", ["", "example.org#", "a.b", "us-central1:1", "a@b", "-us", "a\nb", "é"])
def test_a_location_cannot_change_the_host(location):
    with pytest.raises(ValueError, match="is not a location"):
        AgentEngineHook().agent(NAME.replace("us-central1", location))


@pytest.mark.parametrize(
    "endpoint",
    [
        "http://example.org:80",
        "http://127.0.0.1.example.org:80",
        "http://127.0.0.1",
        "a b",
        "unix:/x",
        "a:70000",
        "",
    ],
)
def test_a_bad_endpoint_is_refused(endpoint):
    with pytest.raises(ValueError, match=re.escape(repr(endpoint))):
        AgentEngineHook(api_endpoint=endpoint)


@pytest.mark.parametrize("user_id", [" ", None, "{{ params.user }}"])
def test_a_bad_user_is_refused(user_id):
    with pytest.raises(ValueError, match="user_id"):
        AgentEngineHook(user_id=user_id)


@pytest.mark.parametrize("option", ["user_id", "api_endpoint", "metadata", "retry"])
def test_no_option_changes_the_target_or_sends_twice(option):
    with pytest.raises(ValueError, match=option):
        AgentEngineHook().agent(NAME, **{option: "x"})


@pytest.mark.parametrize(
    ("location", "api_endpoint", "host"),
    [
        ("europe-west4", None, "europe-west4-aiplatform.googleapis.com:443"),
        ("eu", None, "aiplatform.eu.rep.googleapis.com:443"),
        ("global", None, "aiplatform.googleapis.com:443"),
        ("eu", " HTTPS://Private.example/ ", "private.example:443"),
    ],
)
def test_the_host(monkeypatch, location, api_endpoint, host):
    monkeypatch.setenv(
        "AIRFLOW_CONN_GCP", '{"conn_type": "google_cloud_platform", "extra": {"is_anonymous": true}}'
    )
    # Building a client opens no connection.
    assert AgentEngineHook("gcp", api_endpoint=api_endpoint).get_conn(location).api_endpoint == host


def test_the_sdk_client_reaches_an_emulator(start):
    emulator = start(framework="custom")
    request = {"name": emulator.agent_id, "input": {"input": "Hello"}}
    assert AgentEngineHook("gcp").get_conn().query_reasoning_engine(request).output == "You asked: Hello"
