"""An httpx2 transport whose requests an aborted call can interrupt."""

import contextlib
import os
import socket
import ssl
import time
import urllib.request
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import cast

import httpx2

from airflow_consult.contract._runtime.forks import PerProcess
from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract._runtime.sockets import using_socket
from airflow_consult.contract.adapter._shared import Shared
from airflow_consult.contract.adapter._web import IDLE_SECONDS, MOST_IDLE_CONNECTIONS

_NO_AUTHORITIES = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
_authorities = PerProcess[dict[object, Shared[ssl.SSLContext]]](dict)


@dataclass(eq=False)
class _Connection:
    send: Callable[[httpx2.Request], httpx2.Response]
    close: Callable[[], None]
    sock: socket.socket | None = None
    idle_since: float = 0


class _Pool:
    """The connections to one origin. Each step is atomic, so it needs no lock."""

    def __init__(self) -> None:
        self._idle: deque[_Connection] = deque()
        self._lent: set[_Connection] = set()

    def lend(self, connect: Callable[[], _Connection]) -> _Connection:
        try:
            connection = self._idle.pop()  # httpx2 opens it anew if it has been idle for five seconds.
        except IndexError:
            connection = connect()
        self._lent.add(connection)
        return connection

    def take_back(self, connection: _Connection) -> None:
        using_socket(None)
        connection.idle_since = time.monotonic()
        self._idle.append(connection)
        self._lent.discard(connection)
        self.trim(max(len(self._lent), MOST_IDLE_CONNECTIONS))

    def trim(self, keep: int) -> None:
        stale = time.monotonic() - IDLE_SECONDS
        with contextlib.suppress(IndexError):
            while len(self._idle) > keep or self._idle[0].idle_since < stale:
                self._idle.popleft().close()


class Transport(httpx2.BaseTransport):
    """Lends each request a connection of its own.

    A shared pool does not tell which socket a request got until the headers arrive, too late to interrupt a
    stall; it also slows with the square of the requests in flight.
    """

    def __init__(self, verify: ssl.SSLContext | None, proxy: str | None) -> None:
        self._verify, self._proxy = verify, proxy
        self._pools = PerProcess[defaultdict[object, _Pool]](lambda: defaultdict(_Pool))

    def handle_request(self, request: httpx2.Request) -> httpx2.Response:
        seconds = current_scope().remaining()
        request.extensions["timeout"] = httpx2.Timeout(seconds).as_dict()
        pool = self._pools()[request.url.scheme, request.url.netloc]
        connection = pool.lend(lambda: self._connect(request.url))
        try:
            using_socket(connection.sock)
            response = connection.send(request)
        except BaseException:
            pool.take_back(connection)  # httpx2 closes a socket whose request failed.
            raise
        connection.sock = response.extensions["network_stream"].get_extra_info("socket")
        response.stream = _Body(
            cast(httpx2.SyncByteStream, response.stream), partial(pool.take_back, connection)
        )
        return response

    def close(self) -> None:
        for pool in list(self._pools().values()):
            pool.trim(0)

    def _connect(self, url: httpx2.URL) -> _Connection:
        # Plain HTTP needs no authorities, which are slow to load.
        verify = self._verify or (_default_tls() if url.scheme == "https" else _NO_AUTHORITIES)
        if self._proxy is None and urllib.request.getproxies().keys() & {url.scheme, "all"}:
            client = httpx2.Client(verify=verify)  # Only a client reads the environment's proxy settings.
            return _Connection(partial(client.send, stream=True), client.close)
        transport = httpx2.HTTPTransport(verify=verify, proxy=self._proxy or None)
        return _Connection(transport.handle_request, transport.close)


class _Body(httpx2.SyncByteStream):
    def __init__(self, stream: httpx2.SyncByteStream, on_close: Callable[[], None]) -> None:
        self._stream, self._on_close = stream, on_close

    def __iter__(self) -> Iterator[bytes]:
        return iter(self._stream)

    def close(self) -> None:
        self._stream.close()
        self._on_close()


def _default_tls() -> ssl.SSLContext:
    trusted = os.environ.get("SSL_CERT_FILE"), os.environ.get("SSL_CERT_DIR")  # httpx2 reads these.
    return _authorities().setdefault(trusted, Shared()).get(httpx2.create_ssl_context)
