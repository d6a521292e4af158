"""The three ways to sign in to Snowflake's REST API, from the server's side."""

import base64
import secrets
from typing import Any, Literal, get_args
from urllib.parse import parse_qsl

import jwt
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import Encoding, NoEncryption, PrivateFormat

from airflow_consult.devkit.emulators._base import Reply
from airflow_consult.devkit.emulators._http import HttpRequest

Mode = Literal["token", "key_pair", "oauth"]
TOKEN_PATH = "/oauth/token-request"

_ACCOUNT, _USER = "emulated-account", "airflow"
_TOKEN_TYPES = {"token": "PROGRAMMATIC_ACCESS_TOKEN", "key_pair": "KEYPAIR_JWT", "oauth": "OAUTH"}


class Authenticator:
    """Makes up one user's credentials, and accepts no others."""

    def __init__(self, mode: Mode) -> None:
        if mode not in get_args(Mode):
            raise ValueError(f"auth must be one of {get_args(Mode)}; got {mode!r}.")
        self.mode = mode
        self._secret = secrets.token_urlsafe()
        self._tokens = {self._secret} if mode == "token" else set()
        self._key = rsa.generate_private_key(65_537, 2048) if mode == "key_pair" else None

    def connection(self, host: str) -> dict[str, Any]:
        """Return the Airflow connection that signs in at ``host``."""
        extra = {"account": _ACCOUNT, "host": host}
        connection = {"conn_type": "snowflake", "login": _USER, "extra": extra}
        if self._key:
            pem = self._key.private_bytes(Encoding.PEM, PrivateFormat.PKCS8, NoEncryption())
            extra["private_key_content"] = base64.b64encode(pem).decode()
            return connection
        if self.mode == "oauth":
            endpoint = f"https://{host}{TOKEN_PATH}"
            extra.update(authenticator="oauth", grant_type="client_credentials", token_endpoint=endpoint)
        else:
            extra["authenticator"] = "programmatic_access_token"
        return {**connection, "password": self._secret}

    def grant(self, request: HttpRequest) -> Reply:
        """Answer a request for an OAuth token."""
        expected = base64.b64encode(f"{_USER}:{self._secret}".encode()).decode()
        if request.headers.get("authorization") != f"Basic {expected}":
            return Reply.json({"error": "invalid_client"}, status=401)
        if "grant_type" not in dict(parse_qsl(request.body.decode())):
            return Reply.json({"error": "invalid_request"}, status=400)
        self._tokens.add(token := secrets.token_urlsafe())
        return Reply.json({"access_token": token, "token_type": "Bearer", "expires_in": 600})

    def accepts(self, request: HttpRequest) -> bool:
        """Tell whether a request carries this user's credentials, with the matching token type."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        label = request.headers.get("x-snowflake-authorization-token-type")
        if scheme != "Bearer" or label != _TOKEN_TYPES[self.mode]:
            return False
        if not self._key:
            return token in self._tokens
        try:
            claims = jwt.decode(token, self._key.public_key(), algorithms=["RS256"])
        except jwt.InvalidTokenError:
            return False
        return bool(claims.get("sub") == f"{_ACCOUNT}.{_USER}".upper())
