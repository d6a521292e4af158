"""``tools`` on real Dag files."""

import json
import runpy
import socket

import pytest

pytest.importorskip("airflow_consult.toolsets")

PRELUDE = '''
from airflow import DAG
from pydantic_ai import Agent
from pydantic_ai.toolsets import CombinedToolset

from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.devkit.scripted import ScriptedClient
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

try:
    from airflow.sdk import task
except ImportError:
    from airflow.decorators import task


class FilesHook:
    conn_id = "files"

    def read(self, key: str, token: str, version: int = 1):
        """Read a file.

        :param key: The file's name.
        """

    def delete(self, key: str, token: str):
        """Delete a file."""


def files(*methods, **options):
    return HookToolset(FilesHook(), allowed_methods=methods, pinned_arguments={"token": "hunter2"}, **options)


group = FailoverManagedAgentClient([ScriptedClient("Yes."), ScriptedClient("No.")])
policies = ManagedAgentToolset(group, tool_name="ask_policies")
'''

PLAIN_TASKS = """
wrapped = CombinedToolset(
    [
        files("read", "delete", hidden_arguments=["version"])
        .filtered(lambda ctx, tool: tool.name != "delete")
        .prefixed("s3"),
        policies.approval_required(),
    ]
).renamed({"fetch": "s3_read"})
agent = Agent("test", toolsets=[policies])


@agent.tool_plain
def add(a: int, b: int):
    return a + b


def helper():
    return agent


with DAG("claims", schedule=None):

    @task
    def review():
        Agent("test", toolsets=[wrapped])

    @task
    def indirect():
        helper()

    @task
    def given(toolset, number): ...

    @task
    def hidden():
        Agent("test", toolsets=[files("delete")])

    review(), indirect(), hidden()
    given.partial(toolset=policies.filtered(lambda ctx, tool: ctx.deps.is_admin)).expand(number=[1, 2])
"""

AGENT_TASKS = """
from airflow.providers.common.ai.operators.agent import AgentOperator
from pydantic_ai.capabilities import Toolset

with DAG("claims", schedule=None):
    common = {"prompt": "Review.", "llm_conn_id": "llm"}
    AgentOperator(task_id="operator", toolsets=[files("read"), lambda ctx: policies], **common)
    AgentOperator(task_id="capability", capabilities=[Toolset(policies)], **common)
    AgentOperator(task_id="clash", toolsets=[files("read"), files("read")], **common)
    AgentOperator.partial(task_id="partial", llm_conn_id="llm", toolsets=[policies]).expand(prompt=["a"])
    AgentOperator.partial(task_id="expand", **common).expand(toolsets=[[files("read")], [files("delete")]])
    AgentOperator.partial(task_id="kwargs", **common).expand_kwargs([{"toolsets": [policies]}])

    @task.agent(llm_conn_id="llm", toolsets=[files("delete").approval_required(lambda *call: False)])
    def decorated(claim):
        return claim

    decorated("4411")
    decorated.override(task_id="decorated_mapped").expand(claim=["4411"])
"""


@pytest.fixture
def dag_file(tmp_path):
    def dag_file(source):
        path = tmp_path / "claims_dag.py"
        path.write_text(PRELUDE + source)
        return path

    return dag_file


def reviewed(result):
    """Return each task's toolsets."""
    assert result.returncode == 0, result.stderr
    return {task["task_id"]: task["toolsets"] for task in json.loads(result.stdout)}


def names(toolsets):
    return [[tool["name"] for tool in toolset["tools"]] for toolset in toolsets]


def test_it_marks_the_tools_that_can_write(shell, dag_file):
    source = """
both = files("read", "delete")
with DAG("claims", schedule=None):

    @task
    def review():
        Agent("test", toolsets=[both, policies])

    review()
"""
    lines = [line.strip() for line in shell.run("tools", dag_file(source)).stdout.splitlines()]
    assert {"read (reads)", "delete (can write)", "ask_policies"} <= set(lines)


def test_it_shows_exactly_what_a_model_is_offered(shell, dag_file):
    from pydantic_ai import Agent
    from pydantic_ai.models.test import TestModel

    path, model = dag_file(PLAIN_TASKS), TestModel(call_tools=[])
    Agent(model, toolsets=[runpy.run_path(str(path))["wrapped"]]).run_sync("Review.")

    tasks = reviewed(shell.run("tools", path, "--json"))

    fetch, ask = tasks["review"][0]["tools"]
    assert [(tool["name"], tool["description"], tool["schema"]) for tool in (fetch, ask)] == [
        (tool.name, tool.description, tool.parameters_json_schema)
        for tool in model.last_model_request_parameters.function_tools
    ]
    assert (fetch["target"], fetch["pinned"]) == ("FilesHook('files').read", ["token"])
    assert (list(fetch["withheld"]), fetch["approval"]) == (["version"], None)
    assert (len(ask["members"]), ask["approval"]) == (2, "all")
    assert names(tasks["indirect"]) == [["add", "ask_policies"]]
    assert names(tasks["given"]) == [["ask_policies"]]


def test_the_text_says_what_it_cannot_see_and_holds_no_pinned_value(shell, dag_file):
    result = shell.run("tools", dag_file(PLAIN_TASKS))

    assert "key (required): string" in result.stdout
    assert "Left out by a FilteredToolset: delete." in result.stdout
    assert "Cannot see what a FilteredToolset does outside a run (AttributeError" in result.stdout
    assert "No toolsets found in: claims.hidden\n" in result.stdout
    assert "Cannot see toolsets that are built or changed inside a task's body" in result.stdout
    assert "hunter2" not in result.stdout
    assert result.stderr == ""


def test_it_finds_the_toolsets_of_apaches_operator_and_decorator(shell, dag_file):
    pytest.importorskip("airflow.providers.common.ai")

    tasks = reviewed(shell.run("tools", dag_file(AGENT_TASKS), "--json"))

    assert {task_id: names(toolsets) for task_id, toolsets in tasks.items()} == {
        "operator": [["read"]],
        "capability": [["ask_policies"]],
        "clash": [["read", "read"]],
        "partial": [["ask_policies"]],
        "expand": [["read"], ["delete"]],
        "kwargs": [["ask_policies"]],
        "decorated": [["delete"]],
        "decorated_mapped": [["delete"]],
    }
    assert "Cannot see the tools of <lambda>" in tasks["operator"][0]["notes"][0]
    assert "2 tools are named read" in tasks["clash"][0]["notes"][0]
    assert tasks["decorated"][0]["tools"][0]["approval"] == "some"


def test_listing_makes_no_connection(shell, dag_file):
    with socket.create_server(("127.0.0.1", 0)) as server:
        source = f"""
import socket

asking = policies.filtered(lambda ctx, tool: socket.create_connection({server.getsockname()}))
with DAG("claims", schedule=None):
    task(task_id="review")(lambda: asking)()
"""
        tasks = reviewed(shell.run("tools", dag_file(source), "--json"))

        server.setblocking(False)
        with pytest.raises(BlockingIOError):
            server.accept()
    assert "Cannot see what a FilteredToolset does" in tasks["review"][0]["notes"][0]


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("HookToolset(FilesHook(), allowed_methods=['raed'], pinned_arguments={'token': 'hunter2'})", "raed"),
        ("", "defines no Dag"),
    ],
    ids=["error", "no Dag"],
)
def test_a_file_that_gives_no_dag_is_an_error(shell, dag_file, source, message):
    result = shell.run("tools", dag_file(source))

    assert (result.returncode, result.stdout) == (1, "")
    assert message in result.stderr
    assert "claims_dag.py" in result.stderr
    assert "hunter2" not in result.stderr
