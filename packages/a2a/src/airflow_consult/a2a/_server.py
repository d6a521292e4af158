"""Requests to the connection's own origin, and to no other."""

import contextlib
import re
from typing import Any

import httpx2

from airflow_consult.a2a._connection import HttpSettings
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import Exchange, register_secret
from airflow_consult.contract.adapter.http import Api, error_body, new_client

_MOST_REDIRECTS = 5
_CREDENTIAL_HEADER = re.compile("auth|cookie|key|secret|token")


def connect(settings: HttpSettings) -> tuple[HttpSettings, httpx2.Client]:
    """Return the settings with the client that all of a connection's agents share."""
    for name, value in settings.headers.items():
        if _CREDENTIAL_HEADER.search(name) and (token := value.rpartition(" ")[2]) in settings.secrets:
            register_secret(token)
    proxy = settings.proxy or (None if settings.trust_env else "")
    client = new_client(verify=settings.tls, proxy=proxy, headers=settings.headers)
    client.headers["Accept"] = "application/json"
    return settings, client


class Server(Api):
    """The server behind a connection. Its paths are whole URLs, as cards give them."""

    def __init__(self, client: httpx2.Client, settings: HttpSettings, call: Exchange[Any]) -> None:
        super().__init__(client, call)
        self._base_url, self.address = settings.base_url, str(settings.base_url).rstrip("/")
        call.secrets = settings.secrets  # Airflow masks only the extras that it knows by name.

    def owns(self, url: httpx2.URL) -> bool:
        """Tell whether ``url`` may be given the connection's credentials."""
        return (url.scheme, url.netloc) == (self._base_url.scheme, self._base_url.netloc) and not url.userinfo

    def url(self, path: str) -> str:
        return path

    def send(self, request: httpx2.Request) -> httpx2.Response:
        if self.client.cookies:  # A load balancer's cookie keeps the polls on the replica that has the task.
            self.client.cookies.set_cookie_header(request)
        for _ in range(_MOST_REDIRECTS + 1):
            response = super().send(request)
            # Frameworks redirect to add a slash. One that makes a GET of a POST may have acted on it.
            moved = response.next_request
            if not (moved and moved.method == request.method and self.owns(moved.url)):
                return response
            with contextlib.closing(response):
                error_body(response)
            request = moved
        raise ManagedAgentInvocationError(
            f"The server redirected more than {_MOST_REDIRECTS} times.", remedy="Check the agent's address."
        )
