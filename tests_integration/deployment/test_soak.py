"""Ten thousand calls to all five platforms, with seeded faults, on a machine that is short of everything.

No answer is wrong, no request runs twice, and nothing is left behind.
"""

import asyncio
import collections
import contextlib
import gc
import json
import logging
import multiprocessing
import os
import random
import resource
import subprocess
import sys
import threading
import time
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
SHORT_WAIT = 2.0
BURSTS = {"amazon": 1000, "a2a": 1000, "google": 220}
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


class Clouds:
    """The emulators. They have a process of their own, so that their records do not count."""

    def __init__(self, stack):
        self.all = {name: stack.enter_context(emulator()) for name, (emulator, _) in PLATFORMS.items()}
        self.burst_is_in = threading.Event()
        for name, cloud in self.all.items():
            cloud.script(lambda asked, name=name: self.reply(name, asked.prompt))
        threading.Thread(target=self.refuse_releases_at_times, daemon=True).start()

    def reply(self, name, prompt):
        cloud, text = self.all[name], f"{name}: {prompt}"
        if prompt.startswith("burst"):  # None is answered before all have arrived.
            if (
                sum(each.prompt.startswith("burst") for each in cloud.invocations[-BURSTS[name] :])
                == BURSTS[name]
            ):
                self.burst_is_in.set()
            return cloud.answer(text if self.burst_is_in.wait(120) else "Some calls were queued.")
        return cloud.answer(text) if prompt.startswith("plain") else behaviour(name, prompt)[1](cloud, text)

    def refuse_releases_at_times(self):
        while True:
            for name, cloud in self.all.items():
                cloud.release_reply = cloud.busy() if name == "amazon" else cloud.failure("unavailable")
                time.sleep(0.1)
                cloud.release_reply = None
                time.sleep(0.1)

    def environment(self):
        return {
            key: value for name, cloud in self.all.items() for key, value in cloud.environment(name).items()
        }

    def rotate(self):
        for cloud in self.all.values():
            cloud.rotate_credentials()
        return self.environment()

    def forget(self):
        for cloud in self.all.values():
            with contextlib.suppress(NotImplementedError):
                cloud.forget_connections()

    def faults(self):
        """Return what each has left open, and the prompts that it got more than once."""
        self.burst_is_in.clear()
        eventually(lambda: not any(cloud.in_flight or cloud.open_sessions for cloud in self.all.values()))
        found = {}
        for name, cloud in self.all.items():
            asked = collections.Counter(each.prompt for each in cloud.invocations)
            twice = [prompt for prompt, count in asked.items() if count > 1]
            if cloud.open_sessions or cloud.in_flight or twice:
                found[name] = {
                    "open": sorted(cloud.open_sessions),
                    "in flight": cloud.in_flight,
                    "twice": twice,
                }
        return found


def serve():
    loopback.guard()
    resource.setrlimit(resource.RLIMIT_NOFILE, (resource.getrlimit(resource.RLIMIT_NOFILE)[1],) * 2)
    with contextlib.ExitStack() as stack:
        clouds = Clouds(stack)
        for command in sys.stdin:
            print(json.dumps(getattr(clouds, command.strip())()), flush=True)


@pytest.fixture
def clouds(monkeypatch):
    """Start the emulators, and give a function that calls a method of their :class:`Clouds`."""
    with subprocess.Popen([sys.executable, __file__], stdin=PIPE, stdout=PIPE, text=True) as process:

        def clouds(command):
            print(command, file=process.stdin, flush=True)
            return json.loads(process.stdout.readline())

        for variable, value in clouds("environment").items():
            monkeypatch.setenv(variable, value)
        logging.disable(logging.WARNING)  # pytest would keep every record.
        yield clouds
        logging.disable(logging.NOTSET)


@pytest.fixture
def agents(clouds):
    """The agents, in a process with 1,024 descriptors, beside another that takes all the CPU it can."""
    agents = {name: hook(name).agent(emulator.agent_id) for name, (emulator, hook) in PLATFORMS.items()}
    ask_plainly(agents, "warm up")  # No short deadline should be spent on imports.
    limits = resource.getrlimit(resource.RLIMIT_NOFILE)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as hog:
        resource.setrlimit(resource.RLIMIT_NOFILE, (1024, limits[1]))
        yield agents
        resource.setrlimit(resource.RLIMIT_NOFILE, limits)
        hog.kill()


@pytest.fixture
def rotate(clouds, monkeypatch):
    """Give a function that changes all credentials, on the platforms and in the connections at one stroke."""
    rotating = threading.Lock()
    for _, hook in PLATFORMS.values():

        def get_connection(conn_id, look_up=hook.get_connection):
            with rotating:
                return look_up(conn_id)

        monkeypatch.setattr(hook, "get_connection", staticmethod(get_connection))

    def rotate():
        with rotating:
            os.environ.update(clouds("rotate"))

    return rotate


def ask_plainly(agents, words):
    for name, agent in agents.items():
        prompt = f"plain {words}"
        assert agent.invoke(ManagedAgentRequest(prompt=prompt, timeout=60)).text == f"{name}: {prompt}"


def ask_from_forks(agents, round_number):
    def ask(process):
        for number in range(3):
            ask_plainly(agents, f"{round_number}.{process}.{number}")

    children = [multiprocessing.get_context("fork").Process(target=ask, args=[n]) for n in range(2)]
    for child in children:
        child.start()
    ask("parent")
    for child in children:
        child.join()
        assert child.exitcode == 0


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
    timeout, cancel_after = 20, 60
    if expected == {"hung"}:
        expected = {"transient"}
        timeout, cancel_after = rng.sample([SHORT_WAIT, 60], 2)
    try:
        async with asyncio.timeout(cancel_after):
            response = await client.ainvoke(ManagedAgentRequest(prompt=prompt, timeout=timeout))
    except Exception as error:
        if "credentials" in repr([error, getattr(error, "__notes__", ())]):  # They have just been rotated.
            return "refused"
        assert bucket_of(error) in expected, f"{prompt} to {first}: {error!r}"  # noqa: PT017
        return bucket_of(error)
    if response.failures:  # A primary whose credentials have just been rotated fails too.
        expected, answerer = {"answer"}, second
    assert (expected, response.text) == ({"answer"}, f"{answerer}: {prompt}")
    return "answer"


async def one_round(agents, numbers, outcomes, rotate):
    async def work():
        for number in numbers:
            if number % CALLS_PER_ROUND == CALLS_PER_ROUND // 2:
                rotate()
            outcomes[await one_call(agents, number)] += 1

    await asyncio.gather(*(work() for _ in range(AT_ONCE)))


def footprint():
    assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))
    gc.collect()
    process = psutil.Process()
    return process.num_threads(), process.num_fds(), sys.getallocatedblocks()


@pytest.mark.timeout(1800)
def test_soak(clouds, agents, rotate, monkeypatch):
    outcomes, footprints, monotonic = collections.Counter(), [], time.monotonic
    for start in range(0, ROUNDS * CALLS_PER_ROUND, CALLS_PER_ROUND):
        asyncio.run(one_round(agents, iter(range(start, start + CALLS_PER_ROUND)), outcomes, rotate))
        footprints.append(footprint())
        # Minutes of silence pass, in which a NAT forgets every connection.
        clouds("forget")
        monkeypatch.setattr(time, "monotonic", lambda start=start: monotonic() + start + 400)
        ask_from_forks(agents, start)
        assert not clouds("faults")

    print(f"Outcomes: {dict(outcomes)}\nThreads, descriptors and memory blocks by round: {footprints}")
    (threads, descriptors, memory), last = footprints[1], footprints[-1]
    # gRPC's own threads and idle connections come and go. A leak would be in the hundreds.
    assert last[0] <= threads + AT_ONCE
    assert last[1] <= descriptors + 2 * AT_ONCE
    # Caches fill, and each new token joins the masker. One call that was kept would be a hundred blocks.
    assert last[2] <= memory + 3 * ROUNDS * CALLS_PER_ROUND
    assert outcomes["refused"] < 0.05 * outcomes.total()


@pytest.mark.parametrize("name", BURSTS)
def test_a_burst(clouds, agents, name):
    prompts, before = [f"burst {number}" for number in range(BURSTS[name])], footprint()[1]
    # One descriptor for each call, beside those of pytest and the other platforms.
    resource.setrlimit(resource.RLIMIT_NOFILE, (before + 1010, resource.getrlimit(resource.RLIMIT_NOFILE)[1]))

    async def ask_all():
        requests = [ManagedAgentRequest(prompt=prompt, timeout=150) for prompt in prompts]
        return await asyncio.gather(*map(agents[name].ainvoke, requests))

    assert [response.text for response in asyncio.run(ask_all())] == [f"{name}: {each}" for each in prompts]
    assert not clouds("faults")
    assert footprint()[1] <= before + 100


if __name__ == "__main__":
    serve()
