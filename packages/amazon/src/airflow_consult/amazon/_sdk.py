"""The hook without the contract: its settings, the client that they give, and a guard on the rest."""

from typing import TYPE_CHECKING, Any

from airflow import exceptions

from airflow_consult.amazon._compat import BaseHook

if TYPE_CHECKING:
    from botocore.config import Config

SERVICE = "bedrock-agentcore"


class BedrockAgentCoreHook(BaseHook):
    """Holds the settings, and builds boto3 clients from them through Apache's ``AwsBaseHook``."""

    conn_name_attr = "aws_conn_id"
    default_conn_name = "aws_default"
    conn_type = "aws"
    hook_name = "Amazon Bedrock AgentCore"

    def __init__(
        self,
        aws_conn_id: str | None = default_conn_name,
        verify: bool | str | None = None,
        region_name: str | None = None,
        client_type: str | None = None,
        resource_type: str | None = None,
        config: "Config | dict[str, Any] | None" = None,
    ) -> None:
        super().__init__()
        if client_type not in (None, SERVICE) or resource_type is not None:
            raise ValueError(
                f"This hook talks only to {SERVICE}; got {resource_type or client_type!r}. "
                "Leave client_type and resource_type out."
            )
        self.aws_conn_id = aws_conn_id
        self.verify = verify
        self.region_name = region_name
        self.config = config

    def get_conn(self) -> Any:
        """Return a new boto3 client for ``bedrock-agentcore``, with the connection's own settings."""
        return self._credential_hook(self._connection(), self.region_name).get_conn()

    def agent(self, *args: Any, **kwargs: Any) -> Any:
        raise exceptions.AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-amazon[contract], "
            "or airflow-consult-amazon[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent
    with_connection = staticmethod(lambda hook_class, connection: hook_class)  # The contract replaces it.

    def _connection(self) -> Any:
        """Return the named connection, or ``None`` where the author asked for the worker's credentials."""
        if self.aws_conn_id is None:
            return None
        try:
            return self.get_connection(self.aws_conn_id)
        except exceptions.AirflowNotFoundException:  # type: ignore[attr-defined]
            if self.aws_conn_id != self.default_conn_name:
                raise
            return None

    def _credential_hook(self, connection: Any, region_name: str | None) -> Any:
        from airflow.providers.amazon.aws.hooks.base_aws import AwsBaseHook

        hook = self.with_connection(AwsBaseHook, connection)(
            aws_conn_id=connection and self.aws_conn_id,
            verify=self.verify,
            region_name=region_name,
            client_type=SERVICE,
            config=self.config,
        )
        if connection and not hook.conn_config.conn_id:  # Apache's hook would use the worker's credentials.
            raise ConnectionError(f"The connection {self.aws_conn_id!r} could not be read again.")
        return hook
