"""``HookToolset`` beside Apache's, with pydantic-ai's ``FunctionToolset`` as the floor."""

import asyncio
import json
import time
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from airflow.providers.common.ai.toolsets.hook import HookToolset as ApachesHookToolset
from pydantic_ai import FunctionToolset, RunContext, RunUsage, Tool
from pydantic_ai.models.test import TestModel

from airflow_consult.toolsets import HookToolset
from benchmarks._harness import Job, Plan, check, median_of, timers
from benchmarks._hooks import WarehouseHook, claims, wide_hook
from benchmarks._model import run_agent, tool_results
from benchmarks._report import beats_apache, memory, near_floor, row, under

TICK = 0.001
TOOLSETS: dict[str, Callable[[Any, list[str]], Any]] = {
    "ours": lambda hook, methods: HookToolset(hook, allowed_methods=methods),
    "apache": lambda hook, methods: ApachesHookToolset(hook, allowed_methods=methods),
    "floor": lambda hook, methods: FunctionToolset([getattr(hook, name) for name in methods]),
}


def rows(plan: Plan) -> Iterator[str]:
    yield from _listing(plan)
    yield _many_steps(plan)
    yield _eight_hooks(plan)
    yield from _large_result(plan)


def _listing(plan: Plan) -> Iterator[str]:
    context = RunContext(deps=None, model=TestModel(), usage=RunUsage())
    listings = 20

    async def measure(build: Callable[..., Any]) -> tuple[float, float]:
        hook, methods = wide_hook(40)
        start = time.perf_counter()
        toolset = build(hook, methods)
        await toolset.get_tools(context)
        first = time.perf_counter()
        for _ in range(listings):
            tools = await toolset.get_tools(context)
        end = time.perf_counter()
        offered = {
            name: len(tool.tool_def.parameters_json_schema["properties"]) for name, tool in tools.items()
        }
        check(offered, dict.fromkeys(methods, 4))
        return first - start, (end - first) / listings

    contenders = {name: lambda build=build: asyncio.run(measure(build)) for name, build in TOOLSETS.items()}
    samples = plan.samples(contenders, 7)
    yield row(
        "`get_tools` for 40 methods, at each step", median_of(samples, lambda each: each[1]), beats_apache(10)
    )
    yield row("Building that toolset, with its first `get_tools`", median_of(samples, lambda each: each[0]))


def _many_steps(plan: Plan) -> str:
    hook, methods = wide_hook(40)
    called = [methods[step % len(methods)] for step in range(plan.size(50, quick=10))]
    steps = [[(name, {"table": "claims"})] for name in called]
    expected = [{"method": name, "table": "claims"} for name in called]
    jobs = {
        name: Job(partial(run_agent, [build(hook, methods)], steps), expected, _parsed)
        for name, build in TOOLSETS.items()
    }
    figures = plan.medians(timers(jobs), 9)
    return row(f"{len(steps)} agent steps with 40 hook tools", figures, beats_apache(1.5) & near_floor(1.1))


def _eight_hooks(plan: Plan) -> str:
    seconds = plan.size(0.2, quick=0.02)
    hooks = [WarehouseHook(f"warehouse_{number}") for number in range(8)]
    step = [(f"{hook.conn_id}_wait", {"seconds": seconds}) for hook in hooks]

    def job(build: Callable[..., Any]) -> Job:
        toolsets = [build(hook, ["wait"]).prefixed(hook.conn_id) for hook in hooks]
        return Job(partial(run_agent, toolsets, [step]), [1] * 8, _parsed)

    figures = plan.medians({name: job(build).seconds for name, build in TOOLSETS.items()}, 3)
    return row(f"Eight {seconds} s calls to eight hooks", figures, beats_apache(6))


def _large_result(plan: Plan) -> Iterator[str]:
    hook = WarehouseHook(records=claims(plan.size(100_000, quick=10_000)))
    whole = json.dumps(hook.records)
    records = json.loads(whole)
    toolsets = {name: build(hook, ["get_records"]) for name, build in TOOLSETS.items()}
    # Handed the rows themselves, pydantic-ai would walk them in Python, which is no floor.
    toolsets["floor"] = FunctionToolset([Tool(lambda: json.dumps(hook.records), name="get_records")])
    toolsets["lifted"] = HookToolset(hook, allowed_methods=["get_records"], max_result_chars=None)

    def measure(name: str) -> tuple[float, float]:
        result, elapsed, stall = asyncio.run(_watched(toolsets[name]))
        if name == "ours":
            _check_cut(json.loads(result), records)
        else:
            check(json.loads(result), records)
        return elapsed, stall

    samples = plan.samples({name: partial(measure, name) for name in toolsets}, 5)
    taken, stalls = median_of(samples, lambda each: each[0]), median_of(samples, lambda each: each[1])
    work = f"{memory(len(whole))} of rows"
    yield row(f"{work}, default settings (only ours cuts them)", taken, beats_apache(20))
    yield row("The event loop's worst stall meanwhile", stalls, under(0.05))
    yield row(f"{work}, our limit lifted", {**taken, "ours": taken["lifted"]}, beats_apache(2))
    yield row("The event loop's worst stall meanwhile", {**stalls, "ours": stalls["lifted"]}, under(0.05))


async def _watched(toolset: Any) -> tuple[str, float, float]:
    """Return the result of ``get_records``, the time that it took and the loop's longest stall."""
    start = last_tick = time.perf_counter()
    running, stall = asyncio.create_task(tool_results([toolset], [[("get_records", {})]])), 0.0
    while not running.done():
        await asyncio.wait([running], timeout=TICK)
        now = time.perf_counter()
        stall, last_tick = max(stall, now - last_tick), now
    return running.result()[0], last_tick - start, stall


def _check_cut(result: Any, records: list[Any]) -> None:
    kept = result["result"]
    check(len(kept) > 500, True)
    check(kept, records[: len(kept)])


def _parsed(results: list[str]) -> list[Any]:
    return [json.loads(result) for result in results]
