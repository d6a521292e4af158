"""What a Dag file gets, with no connection and no platform."""

import subprocess
import sys

import pytest

from airflow_consult.azure import FoundryAgentHook

HOOK = FoundryAgentHook("foundry")
PROJECT = "https://acme.services.ai.azure.com/api/projects/claims"


@pytest.mark.parametrize(
    ("agent_id", "name", "background"),
    [
        ("claims", "claims", True),
        (" Claims-2\r\n", "Claims-2", True),
        ("a" * 63, "a" * 63, True),
        ("claims/responses", "claims", True),
        ("invocations", "invocations", True),
        ("claims/invocations", "claims/invocations", False),
        ("claims/Invocations", "claims/invocations", False),
    ],
)
def test_the_id_gives_the_name_and_the_protocol(agent_id, name, background):
    agent = HOOK.agent(agent_id)
    assert (agent.ref.platform, agent.ref.name) == ("azure.ai_foundry", name)
    assert agent.capabilities.background == background


@pytest.mark.parametrize(
    "agent_id",
    [
        "a/../b",
        "..",
        "a?x=1",
        "a#b",
        "a%2Fb",
        "a b",
        "a_b",
        "-a",
        "a-",
        "a" * 64,
        "\u212aelvin",
        "a/mcp",
        "a:3",
    ],
)
def test_a_malformed_name_never_reaches_a_url(agent_id):
    with pytest.raises(ValueError, match="is not a Foundry agent"):
        HOOK.agent(agent_id)


def test_a_templated_name_still_tells_its_protocol():
    assert HOOK.agent("{{ params.agent }}").capabilities.background
    assert not HOOK.agent("{{ params.agent }}/invocations", text_key="verdict").capabilities.background


@pytest.mark.parametrize("option", ["input_key", "text_key"])
def test_an_option_that_would_be_ignored_is_refused(option):
    with pytest.raises(ValueError, match=f"{option} belongs to the invocations protocol"):
        HOOK.agent("claims", **{option: "text"})


@pytest.mark.parametrize("endpoint", [PROJECT, f" {PROJECT}/\n", PROJECT.removeprefix("https://")])
def test_an_endpoint_may_be_written_loosely(endpoint):
    assert FoundryAgentHook(None, endpoint=endpoint).settings() == {
        "azure_conn_id": None,
        "endpoint": PROJECT,
    }


@pytest.mark.parametrize(
    "endpoint",
    [
        PROJECT.replace("https", "http"),
        "https://acme.services.ai.azure.com/",
        f"{PROJECT}?api-key=hunter2",
        PROJECT.replace("//", "//me:hunter2@"),
        "",
    ],
)
def test_a_bad_endpoint_is_refused_without_showing_secrets(endpoint):
    with pytest.raises(ValueError, match="is not a project endpoint") as caught:
        FoundryAgentHook("foundry", endpoint=endpoint)
    assert "hunter2" not in str(caught.value)


def test_no_connection_needs_an_endpoint():
    with pytest.raises(ValueError, match="endpoint"):
        FoundryAgentHook(None)


def run(code):
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr


def test_another_process_binds_without_an_sdk_and_then_gets_an_answer(emulator):
    run("""
import sys
from airflow_consult.devkit import loopback
loopback.guard()

from airflow_consult.azure import FoundryAgentHook
agent = FoundryAgentHook("foundry").agent("claims")
assert agent.capabilities.background
heavy = ("azure.", "msal", "openai", "airflow.providers.microsoft.azure.hooks")
assert not [name for name in sys.modules if name.startswith(heavy)]

from airflow_consult.contract import ManagedAgentRequest
assert agent.invoke(ManagedAgentRequest(prompt="Hello")).text == "You asked: Hello"
""")


def test_without_the_contract_the_hook_names_the_extra(emulator):
    run("""
import sys
from airflow_consult.devkit import loopback
loopback.guard()

# Airflow loads every provider, and the others here need the contract.
from airflow.providers_manager import ProvidersManager
ProvidersManager().providers
sys.modules["airflow_consult.contract"] = None
sys.modules.update({name: None for name in sys.modules if name.startswith("airflow_consult.contract")})

import pytest
from airflow.exceptions import AirflowOptionalProviderFeatureException
from airflow_consult.azure import FoundryAgentHook

hook = FoundryAgentHook("foundry")
with pytest.raises(AirflowOptionalProviderFeatureException, match=r"azure\\[contract\\]"):
    hook.agent("claims")
hook.get_conn().agents.delete_session("claims", "sandbox")
""")
    assert emulator.requests[-1].path.endswith("/sessions/sandbox")


def test_airflow_knows_the_connection_type():
    """With Apache's provider or without it."""
    from airflow.providers_manager import ProvidersManager

    assert "azure_ai_agents" in ProvidersManager().hooks
