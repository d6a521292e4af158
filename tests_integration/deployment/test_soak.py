"""Ten thousand calls to all five platforms, with seeded faults: no wrong answer, and nothing left behind."""

import asyncio
import collections
import contextlib
import gc
import json
import logging
import random
import subprocess
import sys
import threading
from subprocess import PIPE

import psutil
import pytest

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.azure import FoundryAgentHook
from airflow_consult.contract import FailoverManagedAgentClient, ManagedAgentRequest, bucket_of
from airflow_consult.devkit import loopback
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators.a2a import A2AEmulator
from airflow_consult.devkit.emulators.agent_engine import AgentEngineEmulator
from airflow_consult.devkit.emulators.agentcore import AgentCoreEmulator
from airflow_consult.devkit.emulators.cortex import CortexEmulator
from airflow_consult.devkit.emulators.foundry import FoundryEmulator
from airflow_consult.google import AgentEngineHook
from airflow_consult.snowflake import CortexAgentHook

ROUNDS, CALLS_PER_ROUND, AT_ONCE = 10, 1000, 16
SHORT_WAIT = 1.0
PLATFORMS = {
    "amazon": (AgentCoreEmulator, BedrockAgentCoreHook),
    "google": (AgentEngineEmulator, AgentEngineHook),
    "snowflake": (CortexEmulator, CortexAgentHook),
    "azure": (FoundryEmulator, FoundryAgentHook),
    "a2a": (A2AEmulator, A2AAgentHook),
}
# For each behaviour: how common it is, what the caller must see, and the reply.
BEHAVIOURS = {
    "answer": (50, {"answer"}, lambda cloud, text: cloud.answer(text)),
    "stream": (25, {"answer"}, lambda cloud, text: cloud.stream(text).in_pieces(97)),
    "blocked": (4, {"rejected"}, lambda cloud, text: cloud.blocked()),
    "crashed": (4, {"terminal", "transient"}, lambda cloud, text: cloud.crashed()),
    "forbidden": (3, {"terminal"}, lambda cloud, text: cloud.failure("forbidden")),
    "throttled": (3, {"transient"}, lambda cloud, text: cloud.failure("throttled")),
    "unavailable": (3, {"transient"}, lambda cloud, text: cloud.failure("unavailable")),
    "cut": (4, {"transient"}, lambda cloud, text: cloud.stream(text).cut()),
    "stalled": (1.5, {"hung"}, lambda cloud, text: cloud.answer(text).stalled()),
    "stalled midway": (1.5, {"hung"}, lambda cloud, text: cloud.stream(text).stalled_midway()),
    "dripping": (1, {"hung"}, lambda cloud, text: cloud.stream(text).dripping()),
}


def behaviour(platform, prompt):
    """Let the caller and the emulator agree on a call's fate, whatever order calls arrive in."""
    options = list(BEHAVIOURS.values())
    _, outcomes, reply = random.Random(f"{platform} {prompt}").choices(options, [o[0] for o in options])[0]
    return outcomes, reply


def serve():
    """Run the emulators. They have a process of their own, so that their records do not count."""
    loopback.guard()
    with contextlib.ExitStack() as stack:
        clouds = {name: stack.enter_context(emulator()) for name, (emulator, _) in PLATFORMS.items()}
        environment = {}
        for name, cloud in clouds.items():
            cloud.script(
                lambda i, name=name: behaviour(name, i.prompt)[1](clouds[name], f"{name}: {i.prompt}")
            )
            environment |= cloud.environment(name)
        print(json.dumps(environment), flush=True)
        for _ in sys.stdin:
            eventually(lambda: not any(cloud.in_flight for cloud in clouds.values()))
            left = {name: len(cloud.open_sessions) + cloud.in_flight for name, cloud in clouds.items()}
            print(json.dumps(left), flush=True)


@pytest.fixture
def left_open(monkeypatch):
    """Start the emulators, and give a function that counts the sessions and requests that each has open."""
    with subprocess.Popen([sys.executable, __file__], stdin=PIPE, stdout=PIPE, text=True) as clouds:
        for variable, value in json.loads(clouds.stdout.readline()).items():
            monkeypatch.setenv(variable, value)

        def left_open():
            print(file=clouds.stdin, flush=True)
            return json.loads(clouds.stdout.readline())

        logging.disable(logging.WARNING)  # pytest would keep every record.
        yield left_open
        logging.disable(logging.NOTSET)


async def one_call(agents, number):
    """Consult one agent, or a group that hedges past a hung primary, and check what comes back."""
    prompt, rng = f"call {number}", random.Random(number)
    first, second = rng.sample(list(agents), 2)
    expected, client, answerer = behaviour(first, prompt)[0], agents[first], first
    if rng.random() < 0.5 and behaviour(second, prompt)[0] == {"answer"}:
        hedge_after = SHORT_WAIT if expected == {"hung"} else None
        client = FailoverManagedAgentClient([client, agents[second]], hedge_after=hedge_after)
        if not expected & {"answer", "rejected"}:
            expected, answerer = {"answer"}, second
    timeout = cancel_after = 60
    if expected == {"hung"}:
        expected = {"transient"}
        timeout, cancel_after = rng.sample([SHORT_WAIT, 60], 2)
    try:
        async with asyncio.timeout(cancel_after):
            response = await client.ainvoke(ManagedAgentRequest(prompt=prompt, timeout=timeout))
    except Exception as error:
        assert bucket_of(error) in expected, f"{prompt} to {first}: {error!r}"  # noqa: PT017
        return bucket_of(error)
    assert (expected, response.text) == ({"answer"}, f"{answerer}: {prompt}")
    return "answer"


async def one_round(agents, numbers, outcomes):
    async def work():
        for number in numbers:
            outcomes[await one_call(agents, number)] += 1

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))


def footprint():
    assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))
    gc.collect()
    process = psutil.Process()
    return process.num_threads(), process.num_fds(), process.memory_info().rss // 2**20


def test_soak(left_open):
    agents = {name: hook(name).agent(emulator.agent_id) for name, (emulator, hook) in PLATFORMS.items()}
    for agent in agents.values():  # No short deadline should be spent on imports.
        with contextlib.suppress(Exception):
            agent.invoke(ManagedAgentRequest(prompt="warm up", timeout=60))

    outcomes, footprints = collections.Counter(), []
    for start in range(0, ROUNDS * CALLS_PER_ROUND, CALLS_PER_ROUND):
        asyncio.run(one_round(agents, iter(range(start, start + CALLS_PER_ROUND)), outcomes))
        footprints.append(footprint())
        assert left_open() == dict.fromkeys(PLATFORMS, 0)

    print(f"Outcomes: {dict(outcomes)}\nThreads, descriptors and MiB after each round: {footprints}")
    (threads, descriptors, memory), last = footprints[1], footprints[-1]
    # gRPC's own threads and idle connections come and go. A leak would be in the hundreds.
    assert last[0] <= threads + AT_ONCE
    assert last[1] <= descriptors + 2 * AT_ONCE
    assert last[2] <= memory + 8


if __name__ == "__main__":
    serve()
