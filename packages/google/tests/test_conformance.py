"""The contract's promises, kept for an ADK agent."""

from airflow_consult.devkit.conformance import ManagedAgentConformance
from airflow_consult.devkit.emulators.agent_engine import AgentEngineEmulator
from airflow_consult.google import AgentEngineHook


class TestAgentEngine(ManagedAgentConformance):
    def create_emulator(self):
        return AgentEngineEmulator()

    def bind(self, emulator, conn_id, **options):
        return AgentEngineHook(conn_id).agent(emulator.agent_id, **options)
