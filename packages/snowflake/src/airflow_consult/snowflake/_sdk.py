"""The hook without the contract: its settings, the client that they give, and a guard on the rest."""

from typing import TYPE_CHECKING, Any

from airflow.exceptions import AirflowOptionalProviderFeatureException

from airflow_consult.snowflake._compat import BaseHook

if TYPE_CHECKING:
    import httpx2

    from airflow_consult.snowflake._account import Account


class CortexAgentHook(BaseHook):
    """Holds the connection id, and builds clients for Snowflake's REST API from it."""

    conn_name_attr = "snowflake_conn_id"
    default_conn_name = "snowflake_default"
    conn_type = "snowflake"
    hook_name = "Snowflake Cortex Agents"

    def __init__(self, snowflake_conn_id: str = default_conn_name) -> None:
        super().__init__()
        if not isinstance(snowflake_conn_id, str):
            raise TypeError(f"snowflake_conn_id must name a connection; got {snowflake_conn_id!r}.")
        self.snowflake_conn_id = snowflake_conn_id

    def get_conn(self) -> "httpx2.Client":
        """Return a new client for the account's REST API. It signs requests to that account and no other."""
        import httpx2

        account = self._account()

        def sign(request: httpx2.Request) -> httpx2.Request:
            if request.url.join("/") == client.base_url.join("/"):
                request.headers.update(account.sign()[0])
            return request

        timeout = httpx2.Timeout(15 * 60, connect=30)
        client = httpx2.Client(
            base_url=account.url, proxy=account.proxy, verify=account.tls or True, auth=sign, timeout=timeout
        )
        return client

    def agent(self, *args: Any, **kwargs: Any) -> Any:
        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-snowflake[contract], "
            "or airflow-consult-snowflake[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent
    with_connection = staticmethod(lambda hook_class, connection: hook_class)  # The contract replaces it.

    def _account(self) -> "Account":
        from airflow_consult.snowflake._account import Account

        return Account(self.get_connection(self.snowflake_conn_id), self.with_connection)
