from airflow_consult.devkit.conformance import ManagedAgentConformance
from airflow_consult.devkit.emulators.cortex import CortexEmulator
from airflow_consult.snowflake import CortexAgentHook


class TestCortex(ManagedAgentConformance):
    def create_emulator(self):
        return CortexEmulator()

    def bind(self, emulator, conn_id, **options):
        return CortexAgentHook(conn_id).agent(emulator.agent_id, **options)
