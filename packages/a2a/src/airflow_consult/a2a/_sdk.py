"""The hook without the contract: its settings, the client that they give, and a guard on the rest."""

from typing import TYPE_CHECKING, Any

from airflow.exceptions import AirflowOptionalProviderFeatureException

from airflow_consult.a2a._compat import BaseHook

if TYPE_CHECKING:
    import httpx2

    from airflow_consult.a2a._connection import HttpSettings


class A2AAgentHook(BaseHook):
    """Holds the settings, and reads an HTTP connection as Apache's ``HttpHook`` does."""

    conn_name_attr = "http_conn_id"
    default_conn_name = "http_default"
    conn_type = "http"
    hook_name = "A2A agent"

    def __init__(self, http_conn_id: str = default_conn_name, *, advertised_url: str | None = None) -> None:
        super().__init__()
        if not isinstance(http_conn_id, str):
            raise TypeError(f"http_conn_id must name the connection to the agent; got {http_conn_id!r}.")
        if advertised_url is not None and not advertised_url.strip().startswith(("http://", "https://")):
            raise ValueError(
                f"advertised_url must start with http:// or https://; got {advertised_url!r}. "
                "Copy it from the agent's card."
            )
        self.http_conn_id = http_conn_id
        self.advertised_url = advertised_url

    def get_conn(self) -> "httpx2.Client":
        """Return a new httpx2 client with the connection's address, credentials, TLS settings and proxy."""
        import httpx2

        settings = self._http_settings()
        network: dict[str, Any] = {
            "verify": settings.tls or True,
            "proxy": settings.proxy,
            "trust_env": settings.trust_env,
        }
        token = None

        def sign(request: httpx2.Request) -> httpx2.Request:
            nonlocal token
            if settings.oauth and settings.owns(request.url):
                if not (token and token.is_fresh()):
                    with httpx2.Client(**network) as client:
                        token = settings.oauth.fetch(client)
                request.headers["Authorization"] = f"Bearer {token.value}"
            return request

        return httpx2.Client(base_url=settings.base_url, headers=settings.headers, auth=sign, **network)

    def agent(self, *args: Any, **kwargs: Any) -> Any:
        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-a2a[contract], "
            "or airflow-consult-a2a[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent

    def _http_settings(self) -> "HttpSettings":
        from airflow_consult.a2a._connection import HttpSettings

        return HttpSettings.of(self.get_connection(self.http_conn_id))
