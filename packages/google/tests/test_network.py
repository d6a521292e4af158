"""What gRPC and the platform's front end do to a call."""

import contextlib
import gc
import json
import selectors
import socket
import socketserver
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_consult.contract import (
    FailoverManagedAgentClient,
    ManagedAgentInvocationError,
    ManagedAgentTimeout,
)
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators.agent_engine import AgentEngineA2AEmulator
from airflow_consult.devkit.scripted import ScriptedClient

FORKING = """
import multiprocessing, sys
from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.devkit import loopback
from airflow_consult.google import AgentEngineHook

def ask(prompt):
    return agent.invoke(ManagedAgentRequest(prompt=prompt, timeout=30)).text

loopback.guard()
agent, prompts = AgentEngineHook("gcp").agent(sys.argv[1]), [f"{number}?" for number in range(30)]
ask("Warm.")
with multiprocessing.get_context("fork").Pool(3) as pool:
    assert pool.map(ask, prompts) == list(map(ask, prompts)) == [f"You asked: {each}" for each in prompts]
"""


def test_forked_processes_get_their_own_answers(emulator):
    subprocess.run([sys.executable, "-c", FORKING, emulator.agent_id], check=True, timeout=120)
    assert not emulator.open_sessions


@pytest.mark.parametrize("size", [20_000, 2_000_000])
def test_a_crash_that_echoes_a_large_prompt_has_run(start, bind, ask, size):
    emulator, standby = start(framework="custom"), ScriptedClient("Standby.")
    emulator.script(lambda asked: emulator.raised("The database is down", asked.prompt))
    with pytest.raises(ManagedAgentInvocationError, match="database is down"):
        ask("x" * size, agent=FailoverManagedAgentClient([bind(), standby], at_most_once=True))
    assert not standby.requests


def test_no_call_queues_behind_the_stream_limit(start, bind, ask):
    emulator, agent = start(max_concurrent_streams=20), bind()
    emulator.script(lambda _: emulator.answer(f"{eventually(lambda: len(emulator.invocations) == 60)}."))
    with ThreadPoolExecutor(60) as pool:
        assert set(pool.map(lambda _: ask(agent=agent).text, range(60))) == {"True."}
    assert not emulator.open_sessions


@contextlib.contextmanager
def front_end(grpc_port, http_port):
    """Serve gRPC and HTTP at one address, as Google does."""

    class Relay(socketserver.BaseRequestHandler):
        def handle(self):
            is_grpc = self.request.recv(3, socket.MSG_PEEK | socket.MSG_WAITALL) == b"PRI"
            behind = socket.create_connection(("127.0.0.1", grpc_port if is_grpc else http_port))
            with behind, selectors.DefaultSelector() as ends, contextlib.suppress(OSError):
                ends.register(self.request, selectors.EVENT_READ, behind)
                ends.register(behind, selectors.EVENT_READ, self.request)
                while data := (ready := ends.select()[0][0]).fileobj.recv(65_536):
                    ready.data.sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Relay) as server:
        server.daemon_threads, server.block_on_close = True, False
        threading.Thread(target=server.serve_forever, args=[0.01], daemon=True).start()
        yield f"http://127.0.0.1:{server.server_address[1]}"
        server.shutdown()


def test_an_a2a_engine_is_recognised_by_its_spec(start, ask, monkeypatch):
    engine = start(app=SimpleNamespace(agent_framework="a2a", register_operations=dict))
    with AgentEngineA2AEmulator() as a2a, front_end(engine.port, a2a.port) as address:
        engine._token = a2a._token
        connection = engine.connection
        connection["extra"]["api_endpoint"] = address
        monkeypatch.setenv("AIRFLOW_CONN_GCP", json.dumps(connection))
        assert ask("Hello").text == "You asked: Hello"


def test_a_cancelled_call_does_not_hold_its_connection(emulator, bind, ask):
    def open_descriptors():
        gc.collect()
        return len(list(Path("/dev/fd").iterdir()))

    def time_out():
        agent = bind()
        emulator.script(emulator.answer("Warm."), emulator.answer("Late.").stalled())
        ask(agent=agent)
        with pytest.raises(ManagedAgentTimeout):
            ask(agent=agent, timeout=0.3)

    time_out()
    before = open_descriptors()
    for _ in range(4):
        time_out()
    assert eventually(lambda: open_descriptors() <= before + 2)
