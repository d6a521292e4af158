"""From an Airflow connection to the metadata that authorizes a request."""

import json
from typing import Any

from airflow.providers.google.cloud.utils.credentials_provider import get_credentials_and_project_id
from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

_IDENTITY_FIELDS = ("key_path", "keyfile_dict", "key_secret_name", "credential_config_file", "is_anonymous")
_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def load_credentials(hook: Any, connection: Any) -> Any:
    """Return the credentials of an ``AgentEngineHook``'s connection, or for ``None`` the worker's own."""
    chain = hook.impersonation_chain
    if connection is None:
        *delegates, target = [chain] if isinstance(chain, str) or not chain else chain
        found = get_credentials_and_project_id(scopes=_SCOPES, target_principal=target, delegates=delegates)
        return found[0]
    # Given a broken extra, or another service's connection, Apache's hook uses the worker's credentials.
    extra = json.loads(connection.extra or "{}")
    names_identity = any(value and name.endswith(_IDENTITY_FIELDS) for name, value in extra.items())
    if not names_identity and connection.conn_type != GoogleBaseHook.conn_type:
        raise ValueError(f"It has no Google key, and its type is {connection.conn_type!r}")
    hook_class = hook.with_connection(GoogleBaseHook, connection)
    return hook_class(gcp_conn_id=connection.conn_id, impersonation_chain=chain).get_credentials()


def authorization(credentials: Any) -> list[tuple[str, str]]:
    headers: dict[str, str] = {}
    credentials.apply(headers)  # Unlike before_request, it starts no look-up on another Google host.
    return list(headers.items())
