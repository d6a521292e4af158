"""Each feature at a usual size and at ten times that, through the client, toolsets, operator and command."""

import json
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from operator import attrgetter
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from airflow_consult.contract import FailoverManagedAgentClient, ManagedAgentTransientError
from airflow_consult.devkit.scripted import ScriptedClient
from airflow_consult.operators import ManagedAgentOperator
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset
from benchmarks._clouds import AGENTCORE, PROMPT, VENDORS, Cloud, clouds, echo
from benchmarks._contenders import our_agent
from benchmarks._harness import Job, Plan, check, median_of
from benchmarks._hooks import WarehouseHook, claims, wide_hook
from benchmarks._model import run_agent
from benchmarks._processes import Usage, run_command
from benchmarks._report import LINEAR, Target, row, times

TOOLS_DAG = """
from airflow.providers.common.ai.operators.agent import AgentOperator
from airflow.providers.http.hooks.http import HttpHook
from airflow.sdk import DAG
from airflow_consult.toolsets import HookToolset

with DAG("claims"):
    for number in range({tasks}):
        toolset = HookToolset(HttpHook(http_conn_id="api"), allowed_methods=["run"], tool_name_prefix="api_")
        AgentOperator(task_id=f"review_{{number}}", prompt="Review.", llm_conn_id="model", toolsets=[toolset])
"""


def rows(plan: Plan) -> Iterator[str]:
    with clouds() as start:
        for vendor in plan.size(VENDORS, quick=VENDORS[:1]):
            yield _growth(
                plan, f"Client: a streamed answer of {{}} kB, {vendor.name}", 50, _answer, start(vendor)
            )
        cloud = start(AGENTCORE)
        yield _growth(plan, "Client: a prompt of {} kB", 50, _prompt, cloud)
        yield _growth(plan, "Client: {} messages", 50, _messages, cloud)
        yield _growth(plan, "Client: a group past {} failing members", 3, _group, cloud)
        yield _growth(plan, "Toolset: {} consultations in a step", 8, _consultations, cloud)
        yield _growth(plan, "Toolset: an answer of {} kB", 50, _tool_answer, cloud)
        yield _growth(plan, "Toolset: {} hook methods, built and called", 8, _methods)
        yield _growth(plan, "Toolset: {} rows, the limit lifted", 1000, _records)
        yield _growth(plan, "Operator: an answer of {} kB", 50, _task_answer, cloud)
        yield _growth(plan, "Operator: `output_type` over {} items", 1000, _typed_answer, cloud)
        yield _command_growth(plan, "Command: `ask`, an answer of {} kB", 500, partial(_ask, cloud))
        yield _command_growth(plan, "Command: `tools`, {} tasks", 20, _tools)


def _growth(plan: Plan, work: str, usual: int, prepare: Callable[..., Job], *arguments: Cloud) -> str:
    def measure(size: int) -> Usage:
        job = prepare(size, *arguments)
        job.seconds()  # Connects.
        return Usage(None, job.seconds(), job.peak_bytes())

    return _row(work, usual, plan.samples(_two_sizes(measure, usual), 5, warm_up=False))


def _command_growth(plan: Plan, work: str, usual: int, measure: Callable[[int], Usage]) -> str:
    return _row(work, usual, plan.samples(_two_sizes(measure, usual), 1))


def _two_sizes(measure: Callable[[int], Usage], usual: int) -> dict[str, Callable[[], Usage]]:
    return {"usual": partial(measure, usual), "large": partial(measure, 10 * usual)}


def _row(work: str, usual: int, samples: dict[str, list[Usage]]) -> str:
    medians = (median_of(samples, attrgetter(name)) for name in ("seconds", "memory_bytes"))
    taken, held = (figures["large"] / figures["usual"] for figures in medians)
    target = Target(f"at most {LINEAR}x", lambda _: max(taken, held) <= LINEAR)
    return row(
        work.format(f"{usual:,} → {10 * usual:,}"),
        {"ours": f"time {times(taken)}, memory {times(held)}"},
        target,
    )


def _text(kilobytes: int) -> str:
    return ("Claim 4411 is covered under section 12. " * 25 * kilobytes).strip()


def _scripted(cloud: Cloud, text: str) -> str:
    cloud.script(cloud.reply("stream", text))
    return text


def _answer(kilobytes: int, cloud: Cloud) -> Job:
    return Job(our_agent(cloud), _scripted(cloud, _text(kilobytes)))


def _prompt(kilobytes: int, cloud: Cloud) -> Job:
    cloud.echo_after(0)
    return Job(partial(our_agent(cloud), _text(kilobytes)), echo(_text(kilobytes)))


def _messages(count: int, cloud: Cloud) -> Job:
    cloud.echo_after(0)
    history = [{"role": ("user", "assistant")[turn % 2], "content": _text(1)} for turn in range(count)]
    return Job(
        partial(our_agent(cloud), None, messages=[*history, {"role": "user", "content": PROMPT}]),
        echo(PROMPT),
    )


def _group(count: int, cloud: Cloud) -> Job:
    cloud.echo_after(0)
    ask = our_agent(cloud)
    down = [
        ScriptedClient(lambda _: ManagedAgentTransientError("Down."), name=f"down-{n}") for n in range(count)
    ]
    return Job(ask._replace(client=FailoverManagedAgentClient([*down, ask.client], cooldown=0)), echo(PROMPT))


def _consultations(count: int, cloud: Cloud) -> Job:
    cloud.echo_after(0)
    toolset = ManagedAgentToolset(our_agent(cloud).client, tool_name="ask")
    return Job(partial(run_agent, [toolset], [[("ask", {"prompt": PROMPT})] * count]), [echo(PROMPT)] * count)


def _tool_answer(kilobytes: int, cloud: Cloud) -> Job:
    toolset = ManagedAgentToolset(our_agent(cloud).client, tool_name="ask", max_result_chars=None)
    return Job(
        partial(run_agent, [toolset], [[("ask", {"prompt": PROMPT})]]), [_scripted(cloud, _text(kilobytes))]
    )


def _methods(count: int) -> Job:
    def build_and_call() -> list[str]:
        hook, names = wide_hook(count)
        return run_agent(
            [HookToolset(hook, allowed_methods=names)], [[(name, {"table": "t"}) for name in names]]
        )

    expected = [f"find_{number}" for number in range(count)]
    return Job(build_and_call, expected, lambda results: [json.loads(each)["method"] for each in results])


def _records(count: int) -> Job:
    hook = WarehouseHook(records=claims(count))
    toolset = HookToolset(hook, allowed_methods=["get_records"], max_result_chars=None)
    work = partial(run_agent, [toolset], [[("get_records", {})]])
    return Job(work, hook.records, lambda results: list(map(tuple, json.loads(results[0]))))


def _task(cloud: Cloud, **options: Any) -> Callable[[], Any]:
    task = ManagedAgentOperator(task_id="ask", agent=our_agent(cloud).client, prompt=PROMPT, **options)
    context: Any = {"ti": SimpleNamespace(xcom_push=lambda *_, **__: None)}
    return partial(task.execute, context)


def _task_answer(kilobytes: int, cloud: Cloud) -> Job:
    return Job(_task(cloud), _scripted(cloud, _text(kilobytes)))


def _typed_answer(count: int, cloud: Cloud) -> Job:
    items = [{"claim": number} for number in range(count)]
    _scripted(cloud, json.dumps(items))
    return Job(_task(cloud, output_type=list[dict[str, int]]), items)


def _ask(cloud: Cloud, kilobytes: int) -> Usage:
    text = _scripted(cloud, _text(kilobytes))
    usage = run_command("ask", "--conn", cloud.conn_id, cloud.agent_id, PROMPT)
    check(usage.result.strip(), text)
    return usage


def _tools(tasks: int) -> Usage:
    with tempfile.TemporaryDirectory() as folder:
        dag_file = Path(folder, "claims.py")
        dag_file.write_text(TOOLS_DAG.format(tasks=tasks))
        usage = run_command("tools", "--json", str(dag_file))
    check(usage.result.count('"api_run"'), tasks)
    return usage
