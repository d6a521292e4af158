"""Microsoft Entra ID's side of a service principal's sign-in, for the Foundry emulator."""

import secrets
import time
from urllib.parse import parse_qsl

from airflow_consult.devkit.emulators._base import Reply
from airflow_consult.devkit.emulators._http import HttpRequest

TENANT = "00000000-0000-0000-0000-00000000000a"
CLIENT_ID = "00000000-0000-0000-0000-00000000000b"


class Entra:
    """Issues tokens to one service principal, and checks them on later requests."""

    def __init__(self) -> None:
        self.secret, self.scope = "emulator-client-secret", "https://ai.azure.com/.default"
        self.lifetime = 3599
        """The seconds that a new token lasts."""
        self.reply: Reply | None = None
        """If set, what every request for a token gets."""
        self.tokens: dict[str, float] = {}
        """Every token issued, with the time at which it expires."""

    def handle(self, request: HttpRequest, url: str) -> Reply:
        """Answer a request to the authority at ``url``."""
        if request.path == f"/{TENANT}/v2.0/.well-known/openid-configuration":
            return Reply.json(
                {
                    "issuer": f"{url}/{TENANT}/v2.0",
                    "authorization_endpoint": f"{url}/{TENANT}/oauth2/v2.0/authorize",
                    "token_endpoint": f"{url}/{TENANT}/oauth2/v2.0/token",
                }
            )
        if (request.method, request.path) != ("POST", f"/{TENANT}/oauth2/v2.0/token"):
            return _refusal(400, "invalid_tenant", "AADSTS90002: Tenant not found.")
        return self.reply or self._issue(dict(parse_qsl(request.body.decode())))

    def admits(self, request: HttpRequest) -> bool:
        """Tell whether the request carries an unexpired token that was issued here."""
        scheme, _, token = request.headers.get("authorization", "").partition(" ")
        return scheme == "Bearer" and self.tokens.get(token, 0) > time.time()

    def _issue(self, form: dict[str, str]) -> Reply:
        if (form.get("grant_type"), form.get("client_id")) != ("client_credentials", CLIENT_ID):
            return _refusal(400, "unauthorized_client", "AADSTS700016: Application not found.")
        if form.get("client_secret") != self.secret:
            return _refusal(401, "invalid_client", "AADSTS7000215: Invalid client secret provided.")
        if form.get("scope") != self.scope:
            return _refusal(400, "invalid_scope", "AADSTS70011: The scope is not valid.")
        token = secrets.token_urlsafe()
        self.tokens[token] = time.time() + self.lifetime
        return Reply.json({"token_type": "Bearer", "expires_in": self.lifetime, "access_token": token})


def _refusal(status: int, error: str, description: str) -> Reply:
    return Reply.json({"error": error, "error_description": description}, status=status)
