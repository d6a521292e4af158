"""What a Snowflake connection says: where the account is, and the headers that sign a request to it."""

import ipaddress
import os
import re
import ssl
import time
from pathlib import Path
from typing import Any
from urllib.parse import quote

from airflow.providers.snowflake.hooks.sql_api import SnowflakeSqlApiHook

_DOMAIN = ".snowflakecomputing"
_REGION_WITHOUT_A_LABEL = "us-west-2"
_NAME = re.compile(r"[a-z0-9_-]{1,63}(\.[a-z0-9_-]{1,63})*")
_TOKEN = re.compile(r"[!-~]+")
_TOKEN_TYPE = "X-Snowflake-Authorization-Token-Type"
_CONTEXT_HEADERS = {"role": "X-Snowflake-Role", "warehouse": "X-Snowflake-Warehouse"}
# Signed tokens are renewed minutes early, and Apache's hook would fetch Entra's again for every request.
_REUSE_SECONDS = 60.0


class Account:
    """One connection, checked. Its faults raise ``ValueError``."""

    def __init__(self, connection: Any, with_connection: Any) -> None:
        extra = {
            name.removeprefix("extra__snowflake__"): str(value)
            for name, value in sorted(connection.extra_dejson.items(), key=_prefixed_first)
            if value and str(value).strip()
        }
        self.url = f"https://{_authority(extra)}"
        self.proxy, self.tls = _proxy(extra), _tls()
        self._context = {
            header: _printable(field, extra[field])
            for field, header in _CONTEXT_HEADERS.items()
            if field in extra
        }
        self._signer = with_connection(SnowflakeSqlApiHook, connection)(snowflake_conn_id=connection.conn_id)
        self._uses_entra = "azure_conn_id" in extra

    def sign(self) -> tuple[dict[str, str], float]:
        """Return the headers that say who is asking, and until when on the monotonic clock they will do."""
        signed = self._signer.get_headers()
        token = signed["Authorization"].removeprefix("Bearer").strip()
        # The HTTP library would quote the token in its own error.
        if not _TOKEN.fullmatch(token):
            raise ValueError("The token is blank, or has a space or an odd character inside it.")
        headers = {"Authorization": f"Bearer {token}", _TOKEN_TYPE: signed[_TOKEN_TYPE], **self._context}
        # Only Apache's hook knows when any other OAuth token expires.
        is_reusable = self._uses_entra or signed[_TOKEN_TYPE] != "OAUTH"
        return headers, time.monotonic() + _REUSE_SECONDS if is_reusable else 0


def _prefixed_first(item: tuple[str, Any]) -> bool:
    return not item[0].startswith("extra__")


def _authority(extra: dict[str, str]) -> str:
    # Checked even beside a host, as Apache's hook builds the address of the token endpoint from it.
    parts = [_name(field, extra[field]) for field in ("account", "region") if field in extra]
    if "host" in extra:
        return _host_and_port("host", extra["host"], "https://", extra.get("port"))
    if "account" not in extra:
        raise ValueError("Its extra names no account, such as {'account': 'myorg-myaccount'}.")
    # Snowflake also answers to the name with hyphens, and no certificate matches the one with underscores.
    return _host_of(*parts).replace("_", "-")


def _host_of(account: str, region: str = _REGION_WITHOUT_A_LABEL) -> str:
    if account.endswith((f"{_DOMAIN}.com", f"{_DOMAIN}.cn")):
        return account
    name = account if region == _REGION_WITHOUT_A_LABEL else f"{account.partition('.')[0]}.{region}"
    return f"{name}{_DOMAIN}.{'cn' if name.partition('.')[2].startswith('cn-') else 'com'}"


def _tls() -> ssl.SSLContext | None:
    """Trust what Snowflake's connector, and Apache's hook, would. ``None`` means the machine's settings."""
    if not (bundle := os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")):
        return None
    try:
        if Path(bundle).is_dir():
            return ssl.create_default_context(capath=bundle)
        return ssl.create_default_context(cafile=bundle)
    except OSError as error:
        raise ValueError(f"The CA bundle that the environment names cannot be loaded ({error}).") from None


def _proxy(extra: dict[str, str]) -> str | None:
    if "proxy_host" not in extra:
        return None
    user, password = (quote(extra.get(field, ""), safe="") for field in ("proxy_user", "proxy_password"))
    address = _host_and_port("proxy_host", extra["proxy_host"], "http://", extra.get("proxy_port"))
    return f"http://{user}:{password}@{address}" if user else f"http://{address}"


def _host_and_port(field: str, value: str, scheme: str, default_port: str | None) -> str:
    address = re.fullmatch(rf"(?:{scheme})?({_NAME.pattern})(?::(?P<port>\w+))?/?", value.strip().lower())
    if not address or _is_bad_ip_address(address[1]):
        shown = value.rpartition("@")[2]  # Never a password that was typed into the address.
        raise ValueError(f"Its {field}, {shown!r}, must be only a host name, with a port if it needs one.")
    port = address["port"] or (default_port or "").strip()
    if port and not (re.fullmatch(r"[0-9]{1,5}", port) and 0 < int(port) < 65_536):
        raise ValueError(f"The port of its {field} must be a number from 1 to 65535; got {port!r}.")
    return f"{address[1]}:{port}" if port else address[1]


def _is_bad_ip_address(host: str) -> bool:
    try:
        ipaddress.ip_address(host)
    except ValueError:
        return host.replace(".", "").isdigit()
    return False


def _name(field: str, value: str) -> str:
    if not _NAME.fullmatch(name := value.strip().lower()):
        raise ValueError(f"Its {field}, {value!r}, may hold only letters, digits, '_', '-' and inner dots.")
    return name


def _printable(field: str, value: str) -> str:
    if not (value.isascii() and value.strip().isprintable()):
        raise ValueError(f"Its {field}, {value!r}, must be printable ASCII to be sent in a header.")
    return value.strip()
