"""Many waiting consultations in one triggerer: the memory that each takes, and the loop's worst stall.

    python -m benchmarks.triggerer [COUNT]

Airflow's own trigger runner runs the triggers, without the process that feeds it from the database. It starts
cold, so importing the vendor's package and signing in count towards the stall. The emulator, and the tasks
that submit to it, are in another process.
"""

import asyncio
import contextlib
import multiprocessing
import os
import sys
import tempfile
import threading
import time
from multiprocessing.connection import Connection
from types import SimpleNamespace
from typing import Any

import psutil

from airflow_consult.devkit import loopback

WAITING_SECONDS = 20
TICK_SECONDS = 0.005
TARGET_STALL_SECONDS = 0.2


def serve(count: int, triggerer: Connection) -> None:
    """Submit ``count`` consultations, hand their triggers over, and let the agent answer when told to."""
    loopback.guard()
    from airflow.sdk.exceptions import TaskDeferred

    from airflow_consult.a2a import A2AAgentHook
    from airflow_consult.devkit.emulators.a2a import A2AEmulator
    from airflow_consult.operators import ManagedAgentOperator

    with A2AEmulator() as emulator:
        os.environ.update(emulator.environment("claims"))
        agent, triggers = A2AAgentHook("claims").agent("/"), []
        context: Any = {"ti": SimpleNamespace(max_tries=0)}
        for number in range(count):
            task = ManagedAgentOperator(
                task_id="ask", agent=agent, prompt=f"Claim {number}?", deferrable=True
            )
            try:
                task.execute(context)
            except TaskDeferred as deferral:
                triggers.append(deferral.trigger.serialize()[1])
        emulator.poll_faults = [emulator.task("working")] * (count * WAITING_SECONDS)
        emulator.requests.clear()
        triggerer.send((emulator.environment("claims"), triggers))
        triggerer.recv()
        emulator.poll_faults = []
        triggerer.recv()
        triggerer.send(sum(request.method == "POST" for request in emulator.requests))


async def wait_together(triggers: list[dict[str, Any]], platform: Connection) -> dict[str, float]:
    """Run the triggers until all have fired, and return what was measured."""
    from airflow.jobs.triggerer_job_runner import TriggerRunner

    from airflow_consult.operators import ManagedAgentTrigger

    runner: Any = TriggerRunner()  # type: ignore[no-untyped-call]
    process, stall, busy, threads = psutil.Process(), 0.0, 0.0, 0

    async def watch() -> None:
        nonlocal stall, busy, threads
        while True:
            start, used = time.perf_counter(), time.process_time()
            await asyncio.sleep(TICK_SECONDS)
            stall = max(stall, time.perf_counter() - start - TICK_SECONDS)
            busy = max(busy, time.process_time() - used)  # Other programs' load does not inflate this.
            threads = max(threads, threading.active_count())

    async def start(number: int) -> None:
        trigger = ManagedAgentTrigger(**triggers[number])
        task = asyncio.create_task(runner.run_trigger(number, trigger))
        runner.triggers[number] = {"task": task, "name": str(number), "events": 0}
        await asyncio.sleep(0)

    watching = asyncio.create_task(watch())
    empty = process.memory_info().rss
    await start(0)
    await asyncio.sleep(3)
    with_one = process.memory_info().rss
    for number in range(1, len(triggers)):
        await start(number)
    await asyncio.sleep(WAITING_SECONDS)
    with_all = process.memory_info().rss
    assert not runner.events, "A trigger fired before its agent had answered."
    platform.send("answer")
    await asyncio.gather(*(entry["task"] for entry in runner.triggers.values()))
    watching.cancel()
    assert [entry.event.payload["outcome"] for entry in runner.events] == ["answered"] * len(triggers)
    platform.send("count")
    return {
        "first": with_one - empty,
        "each": (with_all - with_one) / (len(triggers) - 1),
        "stall": stall,
        "busy": busy,
        "threads": threads,
        "polls": platform.recv(),
    }


def main(count: int = 500) -> None:
    """Measure, and print the figures."""
    loopback.guard()
    with tempfile.TemporaryDirectory() as home:
        os.environ.update(AIRFLOW_HOME=home, AIRFLOW__LOGGING__LOGGING_LEVEL="ERROR")
        ours, theirs = multiprocessing.Pipe()
        platform = multiprocessing.get_context("spawn").Process(target=serve, args=(count, theirs))
        platform.start()
        with contextlib.ExitStack() as stack:
            stack.callback(platform.kill)
            theirs.close()
            environment, triggers = ours.recv()
            os.environ.update(environment)
            measured = asyncio.run(wait_together(triggers, ours))
    print(f"{count} waiting consultations, {measured['polls']} polls")
    print(f"Memory for the first, with its hook   {measured['first'] / 1e6:8.1f} MB")
    print(f"Memory for each of the others         {measured['each'] / 1e3:8.1f} kB")
    print(f"Most threads at once                  {measured['threads']:8}")
    print(
        f"Worst stall of the loop               {measured['stall']:8.3f} s (target {TARGET_STALL_SECONDS} s)"
    )
    print(f"Most CPU time between two of its ticks{measured['busy']:8.3f} s")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
