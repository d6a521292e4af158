from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.devkit.conformance import ManagedAgentConformance
from airflow_consult.devkit.emulators.agentcore import AgentCoreA2AEmulator, AgentCoreEmulator


class TestAgentCore(ManagedAgentConformance):
    def create_emulator(self):
        return AgentCoreEmulator()

    def bind(self, emulator, conn_id, **options):
        return BedrockAgentCoreHook(conn_id).agent(emulator.agent_id, **options)


class TestA2ARuntime(TestAgentCore):
    def create_emulator(self):
        return AgentCoreA2AEmulator()

    def bind(self, emulator, conn_id, **options):
        return super().bind(emulator, conn_id, protocol="a2a", **options)
