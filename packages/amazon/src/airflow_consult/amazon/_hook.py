"""The AgentCore hook, as Dag files see it. Importing it imports no SDK."""

from typing import Any

from airflow_consult.amazon import _sdk
from airflow_consult.amazon._binding import AgentArn, AgentCoreOptions
from airflow_consult.contract import (
    ManagedAgentCapabilities,
    ManagedAgentError,
    ManagedAgentRef,
    ManagedAgentResponse,
)
from airflow_consult.contract.adapter import Consultation, Exchange, VendorHook

_CAPABILITIES = ManagedAgentCapabilities(sessions=True, structured_output=True, usage=True, trace=True)


class BedrockAgentCoreHook(VendorHook[AgentCoreOptions], _sdk.BedrockAgentCoreHook):
    """Reach runtimes and harnesses on Amazon Bedrock AgentCore: ``hook.agent(arn)``.

    :param aws_conn_id: The connection. Only ``None``, or a missing ``aws_default``, uses the worker's own
        credentials.
    :param verify: Whether to check TLS certificates, or the path of a CA bundle.
    :param region_name: The region of ``get_conn()``. An agent's region comes from its ARN, and must agree.
    :param config: botocore settings. Its retries and timeouts do not apply to consultations.
    """

    agent_platform = "aws.bedrock_agentcore"
    options_class = AgentCoreOptions
    default_timeout = 60 * 60.0  # AgentCore ends a stream after an hour, and a plain request sooner.

    def resolve_agent(self, agent: str) -> ManagedAgentRef:
        """Name the runtime or harness, with its endpoint as the version."""
        arn = AgentArn.parse(agent)
        if self.region_name and self.region_name.strip().lower() != arn.region:
            raise ValueError(
                f"{agent} is in {arn.region}, but the hook has region_name={self.region_name!r}. "
                "Leave region_name out, as the ARN gives the region."
            )
        return ManagedAgentRef(self.agent_platform, arn.resource, arn.endpoint)

    def get_agent_capabilities(self, agent: str) -> ManagedAgentCapabilities:
        """Everything but background runs."""
        return _CAPABILITIES

    def consult(self, call: Consultation[AgentCoreOptions]) -> ManagedAgentResponse:
        from airflow_consult.amazon._invoke import invoke

        arn = AgentArn.parse(call.agent)
        return invoke(self.cached(arn.region, lambda: self._new_client(arn.region)), arn, call)

    def sort_error(self, error: Exception, call: Exchange[AgentCoreOptions]) -> ManagedAgentError | None:
        from airflow_consult.amazon._errors import sort_error

        return sort_error(error, call)

    def _new_client(self, region: str) -> Any:
        from airflow_consult.amazon._client import new_client

        connection = self._connection()
        return new_client(self._credential_hook(connection, region), connection)
