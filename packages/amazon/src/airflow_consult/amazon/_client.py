"""The boto3 client for consultations, which sends a request once and leaves the deadline to the contract."""

import re
from typing import Any

from botocore import UNSIGNED
from botocore.config import Config

from airflow_consult.amazon._sdk import SERVICE
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import register_secret

_MOST_IDLE_CONNECTIONS = 1024


def new_client(credential_hook: Any, connection: Any) -> Any:
    """Build the client from Apache's hook, keeping the connection's proxies, endpoint and TLS settings."""
    token = _bearer_token(connection)
    config = credential_hook.config.merge(
        Config(
            retries={"total_max_attempts": 1, "mode": "standard"},
            read_timeout=None,
            max_pool_connections=_MOST_IDLE_CONNECTIONS,
            tcp_keepalive=True,  # A NAT gateway drops a connection that is silent while the agent thinks.
            **({"signature_version": UNSIGNED} if token else {}),
        )
    )
    client = credential_hook.get_session(region_name=credential_hook.region_name).client(
        SERVICE,
        endpoint_url=credential_hook.conn_config.get_service_endpoint_url(service_name=SERVICE),
        config=config,
        verify=credential_hook.verify,
    )
    if token:

        def authorize(request: Any, **_: object) -> None:
            request.headers["Authorization"] = f"Bearer {token}"

        client.meta.events.register("before-send", authorize)
    return client


def _bearer_token(connection: Any) -> str | None:
    extra = connection.extra_dejson if connection else {}
    if "bearer_token" not in extra:
        return None
    token = re.fullmatch(r"\s*(?:bearer\s+)?([!-~]+)\s*", str(extra["bearer_token"] or ""), re.IGNORECASE)
    if token is None:
        raise ManagedAgentInvocationError(
            f"The bearer_token of the connection {connection.conn_id!r} is empty or malformed.",
            remedy="Store the JWT there, or remove the key to sign with SigV4.",
        )
    register_secret(token[1])
    return token[1]
