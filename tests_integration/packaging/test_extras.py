"""Each vendor's wheel alone: with no extra, with each extra, and beside a broken contract."""

import json
import shutil
from dataclasses import dataclass
from pkgutil import resolve_name

import pytest

from tooling.installer import uv
from tooling.workspace import PACKAGES

ANSWER = "The claim is covered."
COMMON_AI = "apache-airflow-providers-common-ai"


@dataclass
class Vendor:
    name: str
    hook_class: str
    emulator: str
    client_class: str
    sdk: str | None

    @property
    def distribution(self):
        return PACKAGES[self.name].distribution

    @property
    def hook(self):
        return f"airflow_consult.{self.name}:{self.hook_class}"


VENDORS = [
    Vendor(
        "amazon",
        "BedrockAgentCoreHook",
        "agentcore:AgentCoreEmulator",
        "BedrockAgentCore",
        "apache-airflow-providers-amazon",
    ),
    Vendor(
        "google",
        "AgentEngineHook",
        "agent_engine:AgentEngineEmulator",
        "ReasoningEngineExecutionServiceClient",
        "google-cloud-aiplatform",
    ),
    Vendor("snowflake", "CortexAgentHook", "cortex:CortexEmulator", "Client", "snowflake-connector-python"),
    Vendor("azure", "FoundryAgentHook", "foundry:FoundryEmulator", "AIProjectClient", "azure-ai-projects"),
    Vendor("a2a", "A2AAgentHook", "a2a:A2AEmulator", "Client", None),
]


@pytest.fixture(params=VENDORS, ids=lambda vendor: vendor.name)
def vendor(request):
    return request.param


@pytest.fixture
def probe(fresh, vendor):
    """Return a function that runs a probe against the vendor's emulator."""
    with resolve_name(f"airflow_consult.devkit.emulators.{vendor.emulator}")() as emulator:
        emulator.script(emulator.answer(ANSWER))
        yield lambda name: fresh.probe(
            name, vendor.hook, emulator.agent_id, env=emulator.environment("agent")
        )


def assert_only(environment, vendor, *siblings):
    """Check for just these packages of ours, and no stray SDK, Azure provider or pydantic-ai."""
    installed = set(environment.versions())
    assert {name for name, package in PACKAGES.items() if package.distribution in installed} == {
        vendor.name,
        *siblings,
    }
    assert not installed & {other.sdk for other in VENDORS if other is not vendor}
    assert "apache-airflow-providers-microsoft-azure" not in installed
    assert ("pydantic-ai-slim" in installed) == ("toolsets" in siblings)


def test_with_no_extra_a_hook_gives_its_client_and_names_the_extras(fresh, vendor, probe):
    fresh.install(vendor.distribution)
    assert_only(fresh, vendor)

    seen = json.loads(probe("without_contract"))

    assert seen["client"] == vendor.client_class
    assert set(seen["refusals"]) == {"agent", "resolve_agent", "get_agent_capabilities", "invoke_agent"}
    for message in seen["refusals"].values():
        assert f"{vendor.distribution}[contract]" in message
        assert f"{vendor.distribution}[common.ai]" in message


def test_the_contract_extra_consults_and_shows_its_own_error_once_broken(fresh, vendor, probe):
    fresh.install(f"{vendor.distribution}[contract]")
    assert_only(fresh, vendor, "contract")
    assert probe("consult") == ANSWER

    shutil.rmtree(next(fresh.venv.glob("lib/*/site-packages/airflow_consult/contract/adapter")))
    finished = fresh.run("python", "-c", f"from airflow_consult.{vendor.name} import {vendor.hook_class}")

    assert finished.stderr.endswith("No module named 'airflow_consult.contract.adapter'\n")


def test_the_common_ai_extra_gives_a_model_the_agent_as_a_tool(fresh, vendor, probe):
    fresh.install(f"{vendor.distribution}[common.ai]")
    assert_only(fresh, vendor, "contract", "toolsets")

    assert ANSWER in probe("consult_as_tool")


def test_pip_23_knows_the_dotted_extra(fresh, dist):
    # uv puts the rest there first, which spares pip minutes of resolving.
    fresh.install("pip==23.2.1", *(f"{vendor.distribution}[common.ai]" for vendor in VENDORS))
    siblings = [PACKAGES["contract"], PACKAGES["toolsets"]]
    ours = [package.distribution for package in [*siblings, *VENDORS]]
    uv("pip", "uninstall", "--python", fresh.venv, COMMON_AI, *ours)
    wheels = [f"{PACKAGES[vendor.name].wheel(dist)}[common.ai]" for vendor in VENDORS]

    finished = fresh.run(
        "pip", "install", "--no-compile", *wheels, *(package.wheel(dist) for package in siblings)
    )

    assert finished.returncode == 0, finished.stderr
    assert "does not provide the extra 'common" not in finished.stderr
    assert COMMON_AI in fresh.versions()
