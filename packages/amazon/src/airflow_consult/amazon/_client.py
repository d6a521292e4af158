"""The boto3 client for consultations, which sends a request once and leaves the deadline to the contract."""

import contextlib
import re
import threading
import time
from collections.abc import Iterator
from typing import Any

from botocore import UNSIGNED
from botocore.config import Config

from airflow_consult.amazon._sdk import SERVICE
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import IDLE_SECONDS, MOST_IDLE_CONNECTIONS, no_access, register_secret

_LARGEST_POOL = 1024


class Client:
    """Lends out the boto3 client, and closes the idle connections that botocore would keep for ever."""

    def __init__(self, credential_hook: Any, connection: Any) -> None:
        token = _bearer_token(connection)
        session = credential_hook.get_session(region_name=credential_hook.region_name)
        self._client, self._lock = _new_client(credential_hook, session, token), threading.Lock()
        self._credentials = None if token else session.get_credentials()
        self._users = self._most_users = 0
        self._emptied_at = time.monotonic()

    def sign_in(self) -> None:
        """Assume the role now, if that is due. botocore would do it in mid-request, which counts as sent."""
        if self._credentials:
            self._credentials.get_frozen_credentials()

    @contextlib.contextmanager
    def lent(self) -> Iterator[Any]:
        with self._lock:
            if time.monotonic() - self._emptied_at > IDLE_SECONDS:
                self._empty_pool()
            self._users += 1
            self._most_users = max(self._most_users, self._users)
        try:
            yield self._client
        finally:
            with self._lock:
                self._users -= 1
                if not self._users and self._most_users > MOST_IDLE_CONNECTIONS:
                    self._empty_pool()

    def _empty_pool(self) -> None:
        self._client.close()  # Requests in flight go on, and the client stays usable.
        self._emptied_at, self._most_users = time.monotonic(), self._users


def _new_client(credential_hook: Any, session: Any, token: str | None) -> Any:
    """Build the client from Apache's hook, keeping the connection's proxies, endpoint and TLS settings."""
    config = credential_hook.config.merge(
        Config(
            retries={"total_max_attempts": 1, "mode": "standard"},
            read_timeout=None,
            max_pool_connections=_LARGEST_POOL,
            **({"signature_version": UNSIGNED} if token else {}),
        )
    )
    client = session.client(
        SERVICE,
        endpoint_url=credential_hook.conn_config.get_service_endpoint_url(service_name=SERVICE),
        config=config,
        verify=credential_hook.verify,
    )
    # The API has no parameter for custom headers, so ours is taken out before validation and put in later.
    client.meta.events.register("before-parameter-build", _take_headers)
    client.meta.events.register("before-call", _add_headers)
    if token:

        def authorize(request: Any, **_: object) -> None:
            request.headers["Authorization"] = f"Bearer {token}"

        client.meta.events.register("before-send", authorize)
    return client


def _take_headers(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    context["custom_headers"] = params.pop("headers", {})


def _add_headers(params: dict[str, Any], context: dict[str, Any], **_: object) -> None:
    params["headers"].update(context["custom_headers"])


def _bearer_token(connection: Any) -> str | None:
    extra = connection.extra_dejson if connection else {}
    if "bearer_token" not in extra:
        return None
    token = re.fullmatch(r"\s*(?:bearer\s+)?([!-~]+)\s*", str(extra["bearer_token"] or ""), re.IGNORECASE)
    if token is None:
        cause = f"The bearer_token of the connection {connection.conn_id!r} is empty or malformed."
        remedy = "Store the JWT there, or remove the key to sign with SigV4."
        raise no_access(ManagedAgentInvocationError(cause, remedy=remedy))
    register_secret(token[1])
    return token[1]
