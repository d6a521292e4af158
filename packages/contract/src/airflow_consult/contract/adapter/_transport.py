"""An httpx2 transport whose requests an aborted call can interrupt."""

import os
import socket
import ssl
import threading
import urllib.request
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache
from typing import cast

import httpx2

from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract._runtime.sockets import using_socket

_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_loading_authorities = threading.Lock()


@dataclass
class _Connection:
    transport: httpx2.HTTPTransport
    sock: socket.socket | None = None


class Transport(httpx2.BaseTransport):
    """Lends each request a connection of its own.

    A shared pool does not tell which socket a request got until the headers arrive, too late to interrupt a
    stall; it also slows with the square of the requests in flight.
    """

    def __init__(self, verify: ssl.SSLContext | None, proxy: str | None) -> None:
        self._verify, self._proxy = verify, proxy
        self._idle: defaultdict[tuple[str, bytes], list[_Connection]] = defaultdict(list)

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds = current_scope().remaining()
        request.extensions["timeout"] = httpx2.Timeout(seconds).as_dict()
        idle = self._idle[request.url.scheme, request.url.netloc]
        try:
            connection = idle.pop()
        except IndexError:
            connection = self._connect(request.url)
        try:
            using_socket(connection.sock)
            response = connection.transport.handle_request(request)
        except BaseException:
            connection.transport.close()
            raise
        connection.sock = response.extensions["network_stream"].get_extra_info("socket")

        def give_back() -> None:
            using_socket(None)
            idle.append(connection)

        response.stream = _Body(cast(httpx2.SyncByteStream, response.stream), give_back)
        return response

    def close(self) -> None:
        for connections in list(self._idle.values()):
            while connections:
                connections.pop().transport.close()

    def _connect(self, url: httpx2.URL) -> _Connection:
        proxy = self._proxy
        if proxy is None and not urllib.request.proxy_bypass(url.host):
            proxies = urllib.request.getproxies()
            proxy = proxies.get(url.scheme, proxies.get("all"))
        # Plain HTTP needs no authorities, which are slow to load.
        verify = self._verify or (_default_tls() if url.scheme == "https" else _NO_AUTHORITIES)
        return _Connection(httpx2.HTTPTransport(verify=verify, proxy=proxy or None))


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
    # The arguments are only the cache's key. httpx2 reads the variables itself.
    return httpx2.create_ssl_context()
