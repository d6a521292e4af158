from airflow_consult.azure import FoundryAgentHook
from airflow_consult.devkit.conformance import ManagedAgentConformance
from airflow_consult.devkit.emulators.foundry import (
    FoundryA2AEmulator,
    FoundryEmulator,
    FoundryInvocationsEmulator,
)


class TestHostedAgent(ManagedAgentConformance):
    def create_emulator(self):
        return FoundryEmulator()

    def bind(self, emulator, conn_id, **options):
        return FoundryAgentHook(conn_id).agent(emulator.agent_id, **options)


class TestPromptAgent(TestHostedAgent):
    def create_emulator(self):
        return FoundryEmulator(hosted=False)


class TestInvocationsProtocol(TestHostedAgent):
    def create_emulator(self):
        return FoundryInvocationsEmulator()


class TestA2A(TestHostedAgent):
    def create_emulator(self):
        return FoundryA2AEmulator()
