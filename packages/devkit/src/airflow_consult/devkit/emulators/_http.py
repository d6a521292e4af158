"""The server under every emulator whose platform speaks HTTP."""

import contextlib
import json
import math
import selectors
import socket
import ssl
import sys
import threading
from abc import abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any
from urllib.parse import parse_qsl

from airflow_consult.devkit.emulators._base import Emulator, Failure, Reply

FAILURE_STATUSES: Mapping[Failure, int] = {
    "bad_request": 400,
    "bad_credentials": 401,
    "forbidden": 403,
    "not_found": 404,
    "throttled": 429,
    "unavailable": 503,
}


@dataclass(frozen=True)
class HttpRequest:
    """A request as it arrived.

    :param path: Still percent-encoded.
    :param headers: With names in lower case.
    """

    method: str
    path: str
    query: Mapping[str, str]
    headers: Mapping[str, str]
    body: bytes

    def json(self) -> Any:
        """Return the body, decoded."""
        return json.loads(self.body)


def first_text(payload: Mapping[str, Any]) -> str:
    """Return what is taken for the prompt of a payload that an agent's own code would read."""
    texts = (first_text(value) if isinstance(value, dict) else value for value in payload.values())
    return next((text for text in texts if text and isinstance(text, str)), "")


class HttpEmulator(Emulator):
    """An emulator for an HTTP platform. A subclass routes requests in :meth:`handle`.

    :param tls: Serve HTTPS with these settings.
    """

    def __init__(self, port: int = 0, *, tls: ssl.SSLContext | None = None) -> None:
        super().__init__(port)
        self.tls = tls
        self.requests: list[HttpRequest] = []
        """Every request, including those that invoke no agent."""
        self.connections_accepted = 0

    @abstractmethod
    def handle(self, request: HttpRequest) -> Reply:
        """Return the reply to any request. For one that invokes the agent, take it from ``reply_to``."""

    @property
    def url(self) -> str:
        """Where the emulator listens."""
        return f"{'https' if self.tls else 'http'}://127.0.0.1:{self.port}"

    def busy(self) -> Reply:
        return Reply.json({"message": "Another request is in progress."}, status=409)

    def forget_connections(self) -> None:
        self._server.forgotten |= self._server.clients

    def start(self) -> None:
        """Listen on loopback, and set ``port`` if it was 0."""
        self._server = _Server(self)
        self.port = self._server.server_address[1]
        threading.Thread(
            target=self._server.serve_forever, args=(0.01,), name="emulator", daemon=True
        ).start()

    def stop(self) -> None:
        """Stop listening and drop every connection."""
        self._server.shutdown()
        self._server.server_close()
        for client in list(self._server.clients):
            with contextlib.suppress(OSError):
                socket.socket.shutdown(client, socket.SHUT_RDWR)


class _Server(ThreadingHTTPServer):
    request_queue_size = 1024

    def __init__(self, emulator: HttpEmulator) -> None:
        self.emulator = emulator
        self.clients: set[socket.socket] = set()
        self.forgotten: set[socket.socket] = set()
        super().__init__(("127.0.0.1", emulator.port), _Handler)

    def get_request(self) -> tuple[socket.socket, Any]:
        client, address = super().get_request()
        if self.emulator.tls:
            client = self.emulator.tls.wrap_socket(client, server_side=True, do_handshake_on_connect=False)
        self.clients.add(client)
        self.emulator.connections_accepted += 1
        return client, address

    def shutdown_request(self, request: Any) -> None:
        self.clients.discard(request)
        self.forgotten.discard(request)
        super().shutdown_request(request)

    def handle_error(self, request: Any, client_address: Any) -> None:
        if not isinstance(sys.exception(), OSError):  # Tests make clients hang up on purpose.
            super().handle_error(request, client_address)


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True
    server: _Server

    def _serve(self) -> None:
        emulator = self.server.emulator
        path, _, query = self.path.partition("?")
        length = int(self.headers.get("Content-Length", 0))
        body = self.rfile.read(length)
        if len(body) < length or self.connection in self.server.forgotten:
            raise ConnectionAbortedError
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = HttpRequest(self.command, path, dict(parse_qsl(query)), headers, body)
        emulator.requests.append(request)
        with emulator.serving():
            self._send(emulator.handle(request))

    do_GET = do_POST = do_PUT = do_DELETE = _serve

    def _send(self, reply: Reply) -> None:
        emulator = self.server.emulator
        emulator.linger(reply.delay, self._hung_up)
        self.send_response(reply.status)
        for name, value in {"Content-Type": reply.content_type, **reply.headers}.items():
            self.send_header(name, value)
        if reply.status == 204:
            self.end_headers()
            return
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        for chunk in filter(None, reply.chunks):
            emulator.linger(reply.pause, self._hung_up)
            self.wfile.write(b"%x\r\n%b\r\n" % (len(chunk), chunk))
        if reply.ending == "stall":
            emulator.linger(math.inf, self._hung_up)
        elif reply.ending == "cut":
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _hung_up(self) -> bool:
        # A waiting client sends nothing, so a readable socket means that it has disconnected.
        with selectors.DefaultSelector() as selector:
            selector.register(self.connection, selectors.EVENT_READ)
            return bool(selector.select(0))

    def log_message(self, format: str, *args: Any) -> None:
        pass
