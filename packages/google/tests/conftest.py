import contextlib

import pytest

from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.devkit.emulators.agent_engine import AgentEngineEmulator
from airflow_consult.google import AgentEngineHook


@pytest.fixture
def start(monkeypatch):
    """Start an emulator that the connection ``gcp`` reaches."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            emulator = stack.enter_context(AgentEngineEmulator(**settings))
            for name, value in emulator.environment("gcp").items():
                monkeypatch.setenv(name, value)
            return emulator

        yield start


@pytest.fixture
def emulator(start):
    return start()


@pytest.fixture
def bind():
    """Bind the engine on a new hook, which knows no more than one in another process would."""
    return lambda **options: AgentEngineHook("gcp").agent(AgentEngineEmulator.agent_id, **options)


@pytest.fixture
def ask(bind):
    def ask(prompt="Is claim 4411 covered?", *, agent=None, options=None, **request):
        request = {"prompt": None if "messages" in request else prompt, "timeout": 60, **request}
        return (agent or bind(**options or {})).invoke(ManagedAgentRequest(**request))

    return ask
