"""Another project's package adds a platform to the command by its entry points alone."""

import json
import shlex

import pytest

HOOK = """
from airflow_consult.contract import (
    BaseManagedAgentHook, ManagedAgentCapabilities, ManagedAgentRef, ManagedAgentResponse
)

class AcmeHook(BaseManagedAgentHook):
    agent_platform = "acme"

    def __init__(self, acme_conn_id):
        self.acme_conn_id = acme_conn_id

    def resolve_agent(self, agent):
        return ManagedAgentRef("acme", agent)

    def get_agent_capabilities(self, agent):
        return ManagedAgentCapabilities()

    def invoke_agent(self, agent, request):
        return ManagedAgentResponse(text=f"{agent} on {self.acme_conn_id} heard: {request.prompt}")
"""
EMULATOR = """
from airflow_consult.devkit.emulators.a2a import A2AEmulator

class AcmeEmulator(A2AEmulator):
    @property
    def connection(self):
        return {"conn_type": "acme_cloud", "host": self.url}
"""
ASK = "ask", "--conn", "agents", "claims", "Covered?"


def install(shell, distribution, **groups):
    """Write a distribution's metadata on the shell's path, with one entry point in each of our groups."""
    folder = shell.folder / f"{distribution.replace('-', '_')}-1.0.dist-info"
    folder.mkdir()
    (folder / "METADATA").write_text(f"Metadata-Version: 2.1\nName: {distribution}\nVersion: 1.0\n")
    sections = (f"[airflow_consult.{group}]\n{line}\n" for group, line in groups.items())
    (folder / "entry_points.txt").write_text("".join(sections))


def connection(conn_type):
    return {"AIRFLOW_CONN_AGENTS": json.dumps({"conn_type": conn_type})}


@pytest.fixture(autouse=True)
def acme(shell):
    (shell.folder / "acme_hook.py").write_text(HOOK)
    (shell.folder / "acme_emulator.py").write_text(EMULATOR)
    hook, emulator = "acme_cloud = acme_hook:AcmeHook", "acme = acme_emulator:AcmeEmulator"
    install(shell, "acme-agents", hooks=hook, emulators=emulator)


@pytest.mark.parametrize("conn_type", ["acme_cloud", "Acme-Cloud"])
def test_ask_uses_its_hook(shell, conn_type):
    result = shell.run(*ASK, env=connection(conn_type) | {"UNINSTALLED": "acme_emulator"})

    assert (result.returncode, result.stdout) == (0, "claims on agents heard: Covered?\n")


@pytest.mark.parametrize("value", ["no_such_module:Hook", "builtins:str"])
def test_a_broken_entry_point_is_named(shell, value):
    install(shell, "broken-agents", hooks=f"broken = {value}", emulators="")

    result = shell.run(*ASK, env=connection("broken"))

    assert result.returncode == 1
    assert f"The hook {value} cannot be loaded" in result.stderr
    assert "broken-agents" in result.stderr


def test_emulate_runs_its_emulator_without_the_hook(shell):
    output = shell.start("emulate", "ACME", env={"UNINSTALLED": "acme_hook"}).stdout

    assert output.readline().startswith(b"# Emulating acme on 127.0.0.1:")
    _, variable = shlex.split(output.readline().decode())
    assert json.loads(variable.removeprefix("AIRFLOW_CONN_EMULATOR="))["conn_type"] == "acme_cloud"


def test_help_lists_it_without_importing_it(shell):
    result = shell.run("emulate", "--help", env={"UNINSTALLED": "acme_hook acme_emulator"})

    assert "PLATFORM is one of: a2a, acme, agent-engine," in result.stdout


def test_its_type_is_offered_for_an_unknown_one(shell):
    result = shell.run(*ASK, env=connection("postgres"))

    assert result.returncode == 2
    assert "Use one of these types: acme_cloud, aws, azure," in result.stderr


@pytest.mark.parametrize(
    ("arguments", "claimed"),
    [(ASK, "the connection type 'acme_cloud'"), (["emulate", "acme"], "the emulator 'acme'")],
    ids=["hook", "emulator"],
)
def test_two_claims_to_one_name_are_an_error(shell, arguments, claimed):
    install(shell, "rival", hooks="acme-cloud = rival:Hook", emulators="acme = rival:Emulator")

    result = shell.run(*arguments, env=connection("acme_cloud"))

    assert (result.returncode, result.stdout) == (1, "")
    assert f"claims {claimed}: acme-agents and rival." in result.stderr


def test_a_conflict_leaves_the_other_platforms_working(shell):
    install(shell, "first", hooks="other = first:Hook")
    install(shell, "second", hooks="other = second:Hook")

    assert shell.run(*ASK, env=connection("acme_cloud")).returncode == 0


def test_a_broken_emulator_names_its_package(shell):
    (shell.folder / "acme_emulator.py").write_text("import acme_sdk")

    result = shell.run("emulate", "acme")

    assert (result.returncode, result.stdout) == (1, "")
    assert "No module named 'acme_sdk'. Check how acme-agents is installed." in result.stderr
