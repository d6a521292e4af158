"""Reads an HTTP connection. Asking ``HttpHook`` would import aiohttp and requests, and use neither."""

import base64
import os
import re
import ssl
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import httpx2

from airflow_consult.a2a._oauth import OAuthClient

# HttpHook sends every extra as a header, except these.
_NOT_HEADERS = frozenset(
    {"allow_redirects", "cert", "check_response", "max_redirects", "proxies", "proxy"}
    | {"srv_lookup", "stream", "timeout", "trust_env", "verify", "verify_ssl"}
)
_TOKEN_FIELDS = ("scope", "audience", "resource")
_OAUTH_EXTRAS = ("grant_type", "token_endpoint")
_HEADER_NAME = re.compile(r"[\w!#$%&'*+.^`|~-]+", re.ASCII)
_HEADER_VALUE = re.compile(r"[\t -~]*")
_CREDENTIAL_HEADER = re.compile(
    "authorization|cookie|credential|jwt|password|secret|token|auth$"
    "|(api|app|access|auth|functions|subscription).?key"
)
_PLAIN_WORDS = re.compile(r"[A-Za-z][a-z]{0,19}([-_ ][a-z]{1,19})*")
_SHORTEST_SECRET = 6  # A shorter value would match ordinary words.


@dataclass(frozen=True, repr=False)
class HttpSettings:
    """All that a connection says about reaching its server.

    :param tls: ``None`` means the machine's own settings.
    :param tokens: The values of the headers that are named as credentials.
    :param secrets: What a server may quote back and an error must not show, longest first.
    """

    base_url: httpx2.URL
    headers: httpx2.Headers
    tls: ssl.SSLContext | None
    proxy: str | None
    trust_env: bool
    tokens: frozenset[str]
    secrets: tuple[str, ...]
    oauth: OAuthClient | None

    def owns(self, url: httpx2.URL) -> bool:
        """Tell whether ``url`` may be given the connection's credentials."""
        return (url.scheme, url.netloc) == (self.base_url.scheme, self.base_url.netloc) and not url.userinfo

    @classmethod
    def of(cls, connection: Any) -> Self:
        """Read an Airflow connection. The ``ValueError`` for a field that is wrong quotes no secret."""
        try:
            return cls._read(connection)
        except ValueError as fault:
            raise ValueError(f"The connection {connection.conn_id!r} {fault}") from None

    @classmethod
    def _read(cls, connection: Any) -> Self:
        extra = connection.extra_dejson
        if not isinstance(extra, dict):
            raise ValueError("has an extra that is not a JSON object. Make it one.")
        if _flag(extra.get("srv_lookup")):
            raise ValueError("sets srv_lookup, which is not supported. Name the server itself.")
        url = _url(connection)
        login, password = connection.login or url.username, connection.password or url.password
        oauth = _oauth(extra, login, password) if any(map(extra.get, _OAUTH_EXTRAS)) else None
        headers = _headers(extra, _NOT_HEADERS.union(_OAUTH_EXTRAS, _TOKEN_FIELDS if oauth else ()))
        if login and not oauth:
            headers["Authorization"] = f"Basic {base64.b64encode(f'{login}:{password}'.encode()).decode()}"
        trust_env = _flag(extra.get("trust_env", True))
        values = {name: value.rpartition(" ")[2] for name, value in headers.items()}
        tokens = {value for name, value in values.items() if _CREDENTIAL_HEADER.search(name)}
        # A header of any name may hold a key, but not one that reads as plain words.
        secrets = {password, *tokens, *(v for v in values.values() if not _PLAIN_WORDS.fullmatch(v))}
        return cls(
            base_url=url.copy_with(userinfo=b""),
            headers=headers,
            tls=_tls(extra, trust_env) if url.scheme == "https" or oauth else None,
            oauth=oauth,
            proxy=_proxy(extra, url),
            trust_env=trust_env,
            tokens=frozenset(token for token in tokens if len(token) >= _SHORTEST_SECRET),
            secrets=tuple(sorted((s for s in secrets if len(s) >= _SHORTEST_SECRET), key=len, reverse=True)),
        )


def _url(connection: Any) -> httpx2.URL:
    host = (connection.host or "").strip()
    # A connection written as the URI https://host has its scheme as its type.
    scheme = (connection.schema or "").strip() or ("https" if connection.conn_type == "https" else "http")
    try:
        url = httpx2.URL(host if "://" in host else f"{scheme}://{host}")
        if connection.port:
            url = url.copy_with(port=int(connection.port))
    except (httpx2.InvalidURL, ValueError):
        raise ValueError("has a host or port that makes no URL. Correct it.") from None
    if url.scheme not in ("http", "https"):
        raise ValueError(
            f"has the schema {url.scheme or scheme!r}. Use http or https, and put any base path in the host."
        )
    if not url.host:
        raise ValueError("has no host. Give it the agent's address.")
    if url.query or url.fragment:
        raise ValueError("has a query or fragment in its host. Put a query in the agent's path.")
    return url


def _oauth(extra: dict[str, Any], login: str, password: str) -> OAuthClient:
    if (grant := str(extra.get("grant_type") or "client_credentials").strip()) != "client_credentials":
        raise ValueError(f"has the grant_type {grant!r}. Only client_credentials is supported.")
    try:
        endpoint = httpx2.URL(str(extra.get("token_endpoint") or "").strip())
    except httpx2.InvalidURL:
        endpoint = httpx2.URL()
    if endpoint.scheme not in ("http", "https") or not endpoint.host or endpoint.userinfo:
        raise ValueError(
            "asks for OAuth without a token_endpoint. Give that extra a URL with no login in it."
        )
    if not (login and password):
        raise ValueError("asks for OAuth. Put the client's id in its login, and the secret in its password.")
    values = {name: value for name in _TOKEN_FIELDS if (value := extra.get(name))}
    fields = {
        name: " ".join(value) if isinstance(value, list) else str(value) for name, value in values.items()
    }
    return OAuthClient(endpoint, login.strip(), password.strip(), fields)


def _headers(extra: dict[str, Any], settings: frozenset[str]) -> httpx2.Headers:
    headers = httpx2.Headers()
    for name, value in extra.items():
        if name in settings or value is None:
            continue
        text = str(value).strip()
        if isinstance(value, dict | list) or not (
            _HEADER_NAME.fullmatch(name.strip()) and _HEADER_VALUE.fullmatch(text)
        ):
            raise ValueError(
                f"has the extra {name!r}, which cannot be sent as a header. "
                "Give each header an extra of its own, with one line of ASCII text."
            )
        headers[name.strip()] = text
    return headers


def _tls(extra: dict[str, Any], trust_env: bool) -> ssl.SSLContext | None:
    verify, cert = extra.get("verify", extra.get("verify_ssl")), extra.get("cert")
    if verify in (None, "") or _flag(verify):
        bundle = os.environ.get("REQUESTS_CA_BUNDLE") or os.environ.get("CURL_CA_BUNDLE")
        verify = bundle if bundle and trust_env else True
    elif str(verify).strip().lower() in ("false", "0"):
        verify = False
    if verify is True and not cert:
        return None
    try:
        if isinstance(verify, bool):
            context = httpx2.create_ssl_context(verify=verify, trust_env=trust_env)
        elif Path(verify).is_dir():
            context = ssl.create_default_context(capath=verify)
        else:
            context = ssl.create_default_context(cafile=verify)
        if cert:
            certificate, key = (cert, None) if isinstance(cert, str) else cert
            # With no password given, OpenSSL would wait for one on the terminal.
            context.load_cert_chain(certificate, key, password="")
    except (OSError, TypeError, ValueError) as error:
        raise ValueError(
            f"has a verify or cert that cannot be loaded ({error}). Give the paths of PEM files."
        ) from None
    return context


def _proxy(extra: dict[str, Any], url: httpx2.URL) -> str | None:
    proxy = extra.get("proxies", extra.get("proxy"))
    if isinstance(proxy, dict):
        keys = (f"{url.scheme}://{url.host}", url.scheme, f"all://{url.host}", "all")
        proxy = next((proxy[key] for key in keys if key in proxy), None)
    if not proxy:
        return None
    address = str(proxy).strip()
    address = address if "://" in address else f"http://{address}"
    try:
        httpx2.Proxy(address)
    except (httpx2.InvalidURL, ValueError):
        raise ValueError("has a proxy that is not a proxy's URL. Correct it.") from None
    return address


def _flag(value: object) -> bool:
    # A connection written as a URI has only strings.
    return str(value).strip().lower() in ("true", "1")
