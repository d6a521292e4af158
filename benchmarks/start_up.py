"""What a new process pays: to parse a Dag, to get a first answer, and to show the command's help."""

from collections.abc import Iterator
from functools import partial
from operator import attrgetter

from benchmarks._clouds import AGENT_ENGINE, PROMPT, VENDORS, Cloud, clouds, echo
from benchmarks._harness import Plan, check, median_of
from benchmarks._processes import Usage, run_command, run_program
from benchmarks._report import beats_apache, memory, near_floor, row, under

AGENT_IDS = {
    "amazon": "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/claims-AbCdE12345",
    "snowflake": "CLAIMS.AGENTS.ADJUSTER",
    "azure": "claims-agent",
    "a2a": "/",
}
DAG = """
from airflow.sdk import DAG
{imports}
with DAG("claims") as dag:
    {task}
result = dag.task_ids
"""
EMPTY_DAG = DAG.format(
    imports="from airflow.providers.standard.operators.empty import EmptyOperator",
    task="EmptyOperator(task_id='ask')",
)
TOOLSET_IMPORTS = {
    "ours": """
from airflow_consult.google import AgentEngineHook
from airflow_consult.toolsets import ManagedAgentToolset""",
    "apache": """
from airflow.providers.google.cloud.hooks.vertex_ai.agent_engine import AgentEngineHook
from airflow.providers.common.ai.toolsets.managed_agent import ManagedAgentToolset""",
}
FIRST_ANSWERS = {
    "ours": """
from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.google import AgentEngineHook
hook = AgentEngineHook(conn_id)
result = hook.agent(agent_id).invoke(ManagedAgentRequest(prompt=prompt)).text""",
    "apache": """
from airflow.providers.common.ai.managed_agents.base import ManagedAgentRequest
hook = apaches_agent_engine_hook(conn_id)
result = hook.agent(agent_id).invoke(ManagedAgentRequest(prompt=prompt)).text""",
    "floor": """
from benchmarks.floors.agent_engine import bare_query_call
result = bare_query_call(connection, agent_id)(prompt)""",
}
CPU, MEMORY, WALL = attrgetter("cpu_seconds"), attrgetter("memory_bytes"), attrgetter("seconds")


def rows(plan: Plan) -> Iterator[str]:
    with clouds() as start:
        engine = start(AGENT_ENGINE, framework="custom")
        yield from _toolset_dag(plan, engine)
        yield from _operator_dags(plan, engine)
        yield from _first_answer(plan, engine)
    yield row("`airflow-consult --help`", plan.medians({"ours": _help}, 9), under(0.3))


def _toolset_dag(plan: Plan, engine: Cloud) -> Iterator[str]:
    agent = f"AgentEngineHook({engine.conn_id!r}).agent({engine.agent_id!r})"
    toolset = f"ManagedAgentToolset({agent}, tool_name='ask')"
    task = f"AgentOperator(task_id='ask', prompt='Review.', llm_conn_id='model', toolsets=[{toolset}])"
    operator = "from airflow.providers.common.ai.operators.agent import AgentOperator"
    dags = {
        side: DAG.format(imports=operator + imports, task=task) for side, imports in TOOLSET_IMPORTS.items()
    }
    dags["floor"] = DAG.format(imports=operator, task=task.replace(toolset, ""))
    samples = _run(plan, dags, ["ask"], 3)
    work = "Parsing a Dag with an Agent Engine toolset"
    yield row(f"{work}: CPU", median_of(samples, CPU), beats_apache(2))
    yield row(f"{work}: memory", median_of(samples, MEMORY), beats_apache(2), unit=memory)


def _operator_dags(plan: Plan, engine: Cloud) -> Iterator[str]:
    dags = {"floor": EMPTY_DAG}
    for vendor in plan.size(VENDORS, quick=VENDORS[:1]):
        agent = f"{vendor.hook}('claims').agent({AGENT_IDS.get(vendor.package, engine.agent_id)!r})"
        dags[vendor.name] = DAG.format(
            imports=f"from airflow_consult.{vendor.package} import {vendor.hook}\n"
            "from airflow_consult.operators import ManagedAgentOperator",
            task=f"ManagedAgentOperator(task_id='ask', agent={agent}, prompt='Review.')",
        )
    samples = _run(plan, dags, ["ask"], 5)
    for name, figure, unit in (("CPU", CPU, {}), ("memory", MEMORY, {"unit": memory})):
        figures = median_of(samples, figure)
        empty = figures.pop("floor")
        worst = max(figures, key=figures.__getitem__)
        work = f"Parsing a Dag with our operator, for the worst vendor ({worst}): {name}"
        yield row(work, {"ours": figures[worst], "floor": empty}, near_floor(1.1), **unit)


def _first_answer(plan: Plan, engine: Cloud) -> Iterator[str]:
    given = (
        "from airflow.sdk import DAG, BaseHook\n"
        "from benchmarks._contenders import apaches_agent_engine_hook\n"
        f"conn_id, agent_id, connection = {(engine.conn_id, engine.agent_id, engine.connection)}\n"
        f"prompt = {PROMPT!r}"
    )
    samples = _run(plan, FIRST_ANSWERS, echo(PROMPT), 3, prelude=given)
    whole = median_of(samples, lambda usage: usage.prelude_seconds + usage.seconds)
    yield row("The first Agent Engine answer", whole, beats_apache(2))
    yield row("The part of it after importing Airflow, which a task has done", median_of(samples, WALL))


def _run(
    plan: Plan, programs: dict[str, str], expected: object, repeats: int, prelude: str = ""
) -> dict[str, list[Usage]]:
    def run(source: str) -> Usage:
        usage = run_program(source, prelude=prelude)
        check(usage.result, expected)
        return usage

    # The round that does not count writes the bytecode.
    contenders = {name: partial(run, source) for name, source in programs.items()}
    return plan.samples(contenders, repeats, warm_up=not plan.quick)


def _help() -> float:
    usage = run_command("--help")
    check(usage.result.startswith("Usage: airflow-consult"), True)
    return usage.seconds
