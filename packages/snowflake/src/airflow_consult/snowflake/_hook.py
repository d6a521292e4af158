"""The Cortex hook, as Dag files see it. Importing it imports no HTTP library and no Apache provider."""

from typing import TYPE_CHECKING

from airflow_consult.contract import (
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentResponse,
    ManagedAgentRun,
)
from airflow_consult.contract.adapter import BackgroundVendorHook, Consultation
from airflow_consult.snowflake._binding import CortexCall, CortexOptions, parse_name
from airflow_consult.snowflake._sdk import CortexSdkHook

if TYPE_CHECKING:
    from airflow_consult.snowflake._runs import Run

_CAPABILITIES = ManagedAgentCapabilities(
    sessions=True, structured_output=True, usage=True, trace=True, background=True
)


class CortexAgentHook(BackgroundVendorHook[CortexOptions], CortexSdkHook):
    """Reach Snowflake Cortex Agents: ``hook.agent("DATABASE.SCHEMA.NAME")``.

    :param snowflake_conn_id: A Snowflake connection with an access token, a key pair or OAuth.
    """

    agent_platform = "snowflake.cortex_agent"
    options_class = CortexOptions
    default_timeout = 15 * 60.0  # Snowflake ends a foreground run then.

    def resolve_agent(self, agent: str) -> ManagedAgentRef:
        """Name the agent, with what follows ``!`` as the version."""
        name = parse_name(agent)
        return ManagedAgentRef(self.agent_platform, name.name, name.version)

    def get_agent_capabilities(self, agent: str) -> ManagedAgentCapabilities:
        """Everything."""
        return _CAPABILITIES

    def consult(self, call: Consultation[CortexOptions]) -> ManagedAgentResponse:
        """Run the agent in the foreground, which needs no thread and no polling."""
        return self._run(call).consult(call)

    def submit(self, call: Consultation[CortexOptions]) -> ManagedAgentRun | ManagedAgentResponse:
        """Start a background run, in a new thread or in the caller's."""
        return self._run(call).submit(call)

    def poll(self, call: CortexCall, run: ManagedAgentRun) -> ManagedAgentResponse | None:
        """Look in the run's thread for its reply."""
        return self._run(call).poll(run)

    def cancel(self, call: CortexCall, run: ManagedAgentRun) -> None:
        """Stop the run."""
        self._run(call).cancel(run)

    def release(self, call: CortexCall, run: ManagedAgentRun) -> None:
        """Delete the thread, unless the caller has its id."""
        self._run(call).release(run)

    def _run(self, call: CortexCall) -> "Run":
        from airflow_consult.snowflake._login import Login
        from airflow_consult.snowflake._runs import Run

        return Run(self.connected(lambda: Login(self.snowflake_conn_id, self._account)), call)
