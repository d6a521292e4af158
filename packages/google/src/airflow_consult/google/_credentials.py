"""From an Airflow connection to the metadata that authorizes a request."""

import json
from collections.abc import Sequence
from types import SimpleNamespace
from typing import Any

_IDENTITY_FIELDS = ("key_path", "keyfile_dict", "key_secret_name", "credential_config_file", "is_anonymous")


def load_credentials(
    connection: Any, impersonation_chain: str | Sequence[str] | None, quota_project_id: str | None
) -> Any:
    """Return the connection's credentials, or for ``None`` the worker's own."""
    from airflow.providers.google.common.hooks.base_google import GoogleBaseHook

    class CredentialHook(GoogleBaseHook):
        @classmethod
        def get_connection(cls, conn_id: str) -> Any:
            return connection or SimpleNamespace(extra_dejson={})

    if connection is not None:
        # Given a broken extra, or another service's connection, Apache's hook uses the worker's credentials.
        extra = json.loads(connection.extra or "{}")
        names_identity = any(value and name.endswith(_IDENTITY_FIELDS) for name, value in extra.items())
        if not names_identity and connection.conn_type != GoogleBaseHook.conn_type:
            raise ValueError(f"It has no Google key, and its type is {connection.conn_type!r}")
    credentials: Any = CredentialHook(impersonation_chain=impersonation_chain).get_credentials()
    # Older providers do not take this argument.
    return credentials.with_quota_project(quota_project_id) if quota_project_id else credentials


def authorization(credentials: Any) -> list[tuple[str, str]]:
    headers: dict[str, str] = {}
    credentials.apply(headers)  # Unlike before_request, it starts no look-up on another Google host.
    return list(headers.items())
