import contextlib
import json
from dataclasses import replace

import pytest

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.devkit.emulators.a2a import A2AEmulator


@pytest.fixture
def start():
    """Return a function that runs an emulator until the test ends."""
    with contextlib.ExitStack() as stack:
        yield stack.enter_context


@pytest.fixture
def emulator(request, start):
    return start(A2AEmulator(version=getattr(request, "param", "1.0")))


@pytest.fixture
def connect(emulator, monkeypatch):
    """Return a function that defines the emulator's connection, with these fields changed, and names it."""

    def connect(**fields):
        monkeypatch.setenv("AIRFLOW_CONN_CLAIMS", json.dumps(emulator.connection | fields))
        return "claims"

    return connect


@pytest.fixture
def agent(connect):
    return A2AAgentHook(connect()).agent("/")


@pytest.fixture
def ask(agent):
    def ask(agent=agent, prompt="Is it covered?", timeout=60, **fields):
        return agent.invoke(ManagedAgentRequest(prompt=prompt, timeout=timeout, **fields))

    return ask


@pytest.fixture
def route(emulator, monkeypatch):
    """Return a function that has ``emulator`` serve a path with a fixed reply, or as it does another path."""
    routes, handle = {}, emulator.handle

    def routed(request):
        target = routes.get(request.path, request.path)
        return handle(replace(request, path=target)) if isinstance(target, str) else target

    monkeypatch.setattr(emulator, "handle", routed)
    return routes.__setitem__
