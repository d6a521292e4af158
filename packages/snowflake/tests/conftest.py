import contextlib
import json

import pytest

from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.devkit.emulators.cortex import CortexEmulator
from airflow_consult.snowflake import CortexAgentHook


@pytest.fixture
def start(monkeypatch):
    """Start an emulator that the connection ``cortex`` reaches."""
    with contextlib.ExitStack() as stack:

        def start(**settings):
            emulator = stack.enter_context(CortexEmulator(**settings))
            for name, value in emulator.environment("cortex").items():
                monkeypatch.setenv(name, value)
            return emulator

        yield start


@pytest.fixture
def emulator(start):
    return start()


@pytest.fixture
def edit_connection(monkeypatch):
    """Change fields of an emulator's connection, and of its extra."""

    def edit(emulator, extra=None, **fields):
        connection = {**emulator.connection, **fields}
        connection["extra"] = {**connection["extra"], **(extra or {})}
        monkeypatch.setenv("AIRFLOW_CONN_CORTEX", json.dumps(connection))

    return edit


@pytest.fixture
def hook():
    return CortexAgentHook("cortex")


@pytest.fixture
def agent(hook):
    return hook.agent(CortexEmulator.agent_id)


@pytest.fixture
def ask(agent):
    def ask(prompt="Is claim 4411 covered?", *, session_id=None, timeout=60, **options):
        request = ManagedAgentRequest(prompt, session_id=session_id, timeout=timeout, vendor_options=options)
        return agent.invoke(request)

    return ask
