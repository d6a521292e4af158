import json

import pytest

from airflow_consult.devkit.emulators.agentcore import AgentCoreEmulator


@pytest.fixture
def connect(monkeypatch):
    """Define the connection ``aws`` for an emulator, with changes to its extra."""

    def connect(emulator, conn_id="aws", **extra):
        connection = emulator.connection
        connection["extra"] |= extra
        monkeypatch.setenv(f"AIRFLOW_CONN_{conn_id.upper()}", json.dumps(connection))

    return connect


@pytest.fixture
def emulator(connect):
    with AgentCoreEmulator() as emulator:
        connect(emulator)
        yield emulator


@pytest.fixture
def agent(emulator):
    from airflow_consult.amazon import BedrockAgentCoreHook

    return BedrockAgentCoreHook("aws").agent(emulator.agent_id)
