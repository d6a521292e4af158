import contextlib
import json
from unittest.mock import Mock

import pytest

from airflow_consult.azure import FoundryAgentHook
from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.devkit.emulators.foundry import FoundryEmulator


@pytest.fixture(autouse=True)
def worker_identities(monkeypatch):
    """Stands in for the worker's own credentials, which would probe the machine, and lists their uses."""
    built = []
    for name in ("DefaultAzureCredential", "ManagedIdentityCredential"):
        monkeypatch.setattr(f"azure.identity.{name}", lambda **settings: built.append(settings) or Mock())
    return built


@pytest.fixture
def start(monkeypatch):
    """Start an emulator, as the connection ``foundry``."""
    with contextlib.ExitStack() as stack:

        def start(emulator):
            for name, value in stack.enter_context(emulator).environment("foundry").items():
                monkeypatch.setenv(name, value)
            return emulator

        yield start


@pytest.fixture
def emulator(start):
    return start(FoundryEmulator())


@pytest.fixture
def agent(emulator):
    return FoundryAgentHook("foundry").agent(emulator.agent_id)


@pytest.fixture
def ask(agent):
    def ask(prompt="Is claim 4411 covered?", *, session_id=None, timeout=60, **options):
        question = {"prompt": prompt} if isinstance(prompt, str) else {"messages": prompt}
        return agent.invoke(
            ManagedAgentRequest(**question, session_id=session_id, timeout=timeout, vendor_options=options)
        )

    return ask


@pytest.fixture
def define(emulator, monkeypatch):
    """Define a connection as the emulator's, with some fields and extras changed."""

    def define(conn_id="foundry", *, extra=(), **fields):
        connection = emulator.connection | fields
        connection["extra"].update(extra)
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(connection))

    return define
