"""Requests to the connection's own origin, and to no other."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import Any

import httpx2

from airflow_consult.a2a._connection import HttpSettings
from airflow_consult.contract import ManagedAgentError, ManagedAgentInvocationError
from airflow_consult.contract.adapter import Exchange, register_secret
from airflow_consult.contract.adapter.http import error_body, judge, new_client
from airflow_consult.contract.adapter.replies import read_body

_MOST_REDIRECTS = 5
_CREDENTIAL_HEADER = re.compile("auth|cookie|key|secret|token")


class Server:
    """The server behind a connection, with one client that all of its agents share."""

    def __init__(self, settings: HttpSettings) -> None:
        self._base_url, self._secrets = settings.base_url, settings.secrets
        for name, value in settings.headers.items():
            if _CREDENTIAL_HEADER.search(name) and (token := value.rpartition(" ")[2]) in settings.secrets:
                register_secret(token)
        self.address = str(settings.base_url).rstrip("/")
        proxy = settings.proxy or (None if settings.trust_env else "")
        self._client = new_client(verify=settings.tls, proxy=proxy, headers=settings.headers)
        self._client.headers["Accept"] = "application/json"

    def owns(self, url: httpx2.URL) -> bool:
        """Tell whether ``url`` may be given the connection's credentials."""
        return (url.scheme, url.netloc) == (self._base_url.scheme, self._base_url.netloc) and not url.userinfo

    @contextlib.contextmanager
    def request(
        self, url: httpx2.URL, body: bytes | None = None, headers: Mapping[str, str] | None = None
    ) -> Iterator[httpx2.Response]:
        """Post ``body``, or else get ``url``, and yield the response unread."""
        method = "GET" if body is None else "POST"
        request = self._client.build_request(method, url, content=body, headers=headers)
        for _ in range(_MOST_REDIRECTS + 1):
            with contextlib.closing(self._client.send(request, stream=True)) as response:
                # Frameworks redirect to add a slash. One that makes a GET of a POST may have acted on it.
                moved = response.next_request
                if not (moved and moved.method == method and self.owns(moved.url)):
                    yield response
                    return
                error_body(response)  # A connection is reused only once its reply has been read.
            request = moved
        raise ManagedAgentInvocationError(
            f"The server redirected more than {_MOST_REDIRECTS} times.", remedy="Check the agent's address."
        )

    @contextlib.contextmanager
    def hiding_secrets(self) -> Iterator[None]:
        """Keep credentials that the server quotes out of errors. Airflow masks only extras that it knows."""
        try:
            yield
        except ManagedAgentError as error:
            for secret in self._secrets:
                error.args = (str(error).replace(secret, "***"),)
            raise


def judged_body(response: httpx2.Response, call: Exchange[Any]) -> bytes:
    """Judge the status, and only then read the body."""
    judge(response, call)
    return read_body(response.iter_bytes(), max_bytes=call.options.max_response_bytes)
