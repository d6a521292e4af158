"""What an Azure connection says: which project, and as whom.

Apache's hook reads the same fields, but keeps its credential private and acts as the worker whenever a
connection has none.
"""

import os
import re
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

if TYPE_CHECKING:
    from azure.core.credentials import TokenCredential

DEFAULT_CONN_ID = "azure_ai_agents_default"

_ENDPOINT = re.compile(r"(?:https://)?([\w.-]+(?::\d{1,5})?(?:/[\w.~%-]+)+)/*", re.IGNORECASE | re.ASCII)
_GOVERNMENT = re.compile(r"^AzureUSGovernment |login\.microsoftonline\.us\b|\.azure\.us[:/]", re.IGNORECASE)
_WORKER_IDENTITIES = {"managed_identity_client_id", "workload_identity_tenant_id"}
_AUTHORITIES = {
    "AzurePublicCloud": "login.microsoftonline.com",
    "AzureUSGovernment": "login.microsoftonline.us",
    "AzureChinaCloud": "login.chinacloudapi.cn",
}


def project_endpoint(address: object) -> str:
    """Return a project's address in full, refusing one that a token should not be sent to."""
    if not (match := _ENDPOINT.fullmatch(str(address).strip())):
        shown = re.sub(r"[^/]*@|(?<=\?).*", "...", str(address))  # A login or query may hold a secret.
        raise ValueError(
            f"{shown!r} is not a project endpoint. "
            "Give it as https://ACCOUNT.services.ai.azure.com/api/projects/PROJECT."
        )
    return f"https://{match[1]}"


@dataclass(frozen=True)
class Access:
    """A project, and the identity to use on it.

    :param principal: A service principal's tenant, client id and secret. Without one, the worker acts.
    :param identity: Settings for whichever credential that makes.
    :param is_managed: Use the managed identity that ``identity`` names, and no other of the worker's.
    """

    endpoint: str
    principal: tuple[str, str, str] | None = field(default=None, repr=False)
    identity: dict[str, str] = field(default_factory=dict)
    cloud: str = ""
    is_managed: bool = False

    @classmethod
    def of(cls, connection: Any, endpoint: str | None) -> Self:
        """Read a connection of type ``azure_ai_agents`` or ``azure``."""
        name = f"The connection {connection.conn_id!r}"
        prefix = f"extra__{connection.conn_type}__"
        extras = {
            key.removeprefix(prefix): text
            for key, value in connection.extra_dejson.items()
            if (text := _text(value))
        }
        if not (address := endpoint or _text(connection.host) or extras.get("endpoint")):
            raise ValueError(f"{name} names no project. Put the project endpoint in its host.")
        identity, cloud = _authority(name, extras), extras.get("cloud_environment", "")
        tenant = extras.get("tenantId", "")
        login, password = _text(connection.login), _text(connection.password)
        if tenant and login and password:
            return cls(project_endpoint(address), (tenant, login, password), identity, cloud)
        if tenant or login or password:
            fields = {"login": login, "password": password, "extra tenantId": tenant}
            missing = " and no ".join(label for label, value in fields.items() if not value)
            raise ValueError(
                f"{name} has no {missing}. A service principal needs all of {', '.join(fields)}."
            )
        if connection.conn_id != DEFAULT_CONN_ID and "managed_identity_client_id" not in extras:
            raise ValueError(
                f"{name} has no credentials. Give it a service principal or a managed_identity_client_id; "
                f"or, to act as the worker, use the connection {DEFAULT_CONN_ID!r} "
                "or FoundryAgentHook(None, endpoint=...)."
            )
        for key in extras.keys() & _WORKER_IDENTITIES:
            identity[key] = extras[key]
        return cls(project_endpoint(address), None, identity, cloud, connection.conn_id != DEFAULT_CONN_ID)

    @property
    def scope(self) -> str:
        """What tokens are asked for, which differs in Azure Government."""
        authority = self.identity.get("authority") or os.environ.get("AZURE_AUTHORITY_HOST", "")
        is_government = _GOVERNMENT.search(f"{self.cloud} {authority} {self.endpoint}")
        return f"https://ai.azure.{'us' if is_government else 'com'}/.default"

    def credential(self, **principal_settings: Any) -> "TokenCredential":
        """Return a new credential. ``principal_settings`` shape a service principal's token requests."""
        from azure.identity import ClientSecretCredential, DefaultAzureCredential, ManagedIdentityCredential

        if self.is_managed:  # DefaultAzureCredential would prefer the environment, and fall back to the CLI.
            return ManagedIdentityCredential(client_id=self.identity["managed_identity_client_id"])
        if self.principal is None:
            return DefaultAzureCredential(**self.identity)
        # Discovery asks the public cloud to vouch for any other authority, which a private one cannot reach.
        settings = {"disable_instance_discovery": True, **self.identity, **principal_settings}
        return ClientSecretCredential(*self.principal, **settings)


def _authority(name: str, extras: dict[str, str]) -> dict[str, str]:
    if authority := extras.get("authority"):
        return {"authority": authority}
    if (cloud := extras.get("cloud_environment")) is None:
        return {}
    for known, authority in _AUTHORITIES.items():
        if cloud.lower() == known.lower():
            return {"authority": authority}
    raise ValueError(
        f"{name} has the unknown cloud_environment {cloud!r}. Use one of {', '.join(_AUTHORITIES)}."
    )


def _text(value: object) -> str:
    return "" if value is None else str(value).strip()
