"""The contract's promises, in both versions and both bindings of the protocol."""

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.devkit.conformance import ManagedAgentConformance
from airflow_consult.devkit.emulators.a2a import A2AEmulator


class TestVersion1(ManagedAgentConformance):
    def create_emulator(self):
        return A2AEmulator()

    def bind(self, emulator, conn_id, **options):
        return A2AAgentHook(conn_id).agent(emulator.agent_id, **options)


class TestVersion03(TestVersion1):
    def create_emulator(self):
        return A2AEmulator(version="0.3")


class TestHttpJson(TestVersion1):
    def create_emulator(self):
        return A2AEmulator(binding="HTTP+JSON")
