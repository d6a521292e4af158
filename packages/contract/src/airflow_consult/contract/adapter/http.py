"""For platforms reached with httpx2: a client that an aborted call can interrupt, and one judge of statuses.

It needs the contract's ``http`` extra. Import it at the first call, not when a Dag is parsed.
"""

import os
import socket
import ssl
import threading
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import Any, cast

import httpx2

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract._scope import current_scope
from airflow_consult.contract._sockets import using_socket
from airflow_consult.contract.adapter._exchange import Exchange

__all__ = ["error_body", "judge", "new_client"]

_LONGEST_ERROR_BODY = 64_000
_REFUSED_AT_THE_DOOR = {401, 403, 404, 429}
_TRUSTING_NOBODY = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_loading_authorities = threading.Lock()
_REMEDIES = {
    401: "Check the connection's credentials.",
    403: "Check what the connection's identity is allowed to do.",
    404: "Check the agent's id and the connection's address.",
}


def new_client(
    *, verify: ssl.SSLContext | None = None, proxy: str | None = None, **settings: Any
) -> httpx2.Client:
    """Return a client to share between calls. It sends a request once and follows no redirect.

    :param verify: The TLS settings, if not the machine's own.
    :param proxy: The proxy's URL, if not the environment's. An empty string means no proxy.
    :param settings: Passed to ``httpx2.Client``.
    """
    client = httpx2.Client(transport=_Transport(verify, proxy), timeout=None, trust_env=False, **settings)
    # A compressed reply could unpack past the size limit in a single chunk.
    client.headers["Accept-Encoding"] = "identity"
    return client


def error_body(response: httpx2.Response) -> str:
    """Return the start of a failed response's body. One that breaks off must not hide the status."""
    body = bytearray()
    try:
        for chunk in response.iter_bytes():
            body += chunk
            if len(body) >= _LONGEST_ERROR_BODY:
                break
    except httpx2.RequestError:
        pass
    return body.decode(errors="replace")


def judge(response: httpx2.Response, call: Exchange[Any], *, body: str | None = None) -> None:
    """Raise for a status other than success, whatever the body holds.

    408, 429 and 5xx are transient and raise ``httpx2.HTTPStatusError``; the rest are terminal.

    :param body: What the platform said, if the caller has already read it.
    """
    status = response.status_code
    if response.is_success:
        return
    answered = f"The platform answered {status} {response.reason_phrase}"
    if status in _REFUSED_AT_THE_DOOR:
        call.turned_away()
    if status in (408, 429) or status >= 500:
        call.asked_to_wait(response.headers.get("Retry-After"))
        request_id = f" (request id {call.trace_ref})" if call.trace_ref else ""
        raise httpx2.HTTPStatusError(
            f"{call.ref}: {answered}. Try again later.{request_id}",
            request=response.request,
            response=response,
        )
    if 300 <= status < 400:
        raise ManagedAgentInvocationError(
            f"{answered}, and credentials follow no redirect.",
            remedy="Give the connection the final address.",
        )
    raise ManagedAgentInvocationError(
        f"{answered}: {error_body(response) if body is None else body}",
        remedy=_REMEDIES.get(status, "Check the request and the agent's options."),
    )


@dataclass
class _Line:
    """One connection, lent to one request at a time."""

    transport: httpx2.HTTPTransport
    sock: socket.socket | None = None


class _Transport(httpx2.BaseTransport):
    """Lends each request a connection of its own.

    A shared pool does not tell which socket a request got until the headers arrive, too late to interrupt a
    stall; it also slows with the square of the requests in flight.
    """

    def __init__(self, verify: ssl.SSLContext | None, proxy: str | None) -> None:
        self._verify, self._proxy = verify, proxy
        self._idle: defaultdict[tuple[str, bytes], list[_Line]] = defaultdict(list)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds = current_scope().remaining()
        request.extensions["timeout"] = httpx2.Timeout(seconds).as_dict()
        idle = self._idle[request.url.scheme, request.url.netloc]
        try:
            line = idle.pop()
        except IndexError:
            line = self._new_line(request.url)
        try:
            using_socket(line.sock)
            response = line.transport.handle_request(request)
        except BaseException:
            line.transport.close()
            raise
        line.sock = response.extensions["network_stream"].get_extra_info("socket")

        def give_back() -> None:
            using_socket(None)
            idle.append(line)

        response.stream = _Body(cast(httpx2.SyncByteStream, response.stream), give_back)
        return response

    def close(self) -> None:
        for lines in list(self._idle.values()):
            while lines:
                lines.pop().transport.close()

    def _new_line(self, url: httpx2.URL) -> _Line:
        proxy = self._proxy
        if proxy is None and not urllib.request.proxy_bypass(url.host):
            proxies = urllib.request.getproxies()
            proxy = proxies.get(url.scheme, proxies.get("all"))
        # Plain HTTP needs no authorities, which are slow to load.
        verify = self._verify or (_default_tls() if url.scheme == "https" else _TRUSTING_NOBODY)
        return _Line(httpx2.HTTPTransport(verify=verify, proxy=proxy or None))


class _Body(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream, on_close: Callable[[], None]) -> None:
        self._stream, self._on_close = stream, on_close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._stream)

    def close(self) -> None:
        self._stream.close()
        self._on_close()


def _default_tls() -> ssl.SSLContext:
    with _loading_authorities:  # Loading them is slow, and many first calls may start together.
        return _tls_trusting(os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR"))


@cache
def _tls_trusting(*authorities: str | None) -> ssl.SSLContext:
    # httpx2 reads the same variables; here they only keep a context from outliving them.
    return httpx2.create_ssl_context()
