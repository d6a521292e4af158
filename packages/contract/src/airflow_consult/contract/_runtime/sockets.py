"""Lets an aborted call close the socket that it is blocked on, whichever library opened it.

SDK timeouts restart with every byte, and token requests are made deep inside libraries that offer no handle
on them. The interpreter's audit events show each connection and each ``http.client`` request, so one
listener serves botocore, requests and urllib3 alike. It acts only on the thread of a running call.
"""

import contextlib
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any
from weakref import WeakKeyDictionary

from airflow_consult.contract._runtime.scope import Aborted, Scope

_TCP_SYN_SENT = 2

_this_thread = threading.local()
_first_call = threading.Lock()
_lock = threading.RLock()
# A pooled socket passes from call to call, and only its present user may close it.
_users: "WeakKeyDictionary[socket.socket, _Watch]" = WeakKeyDictionary()


class _Watch:
    """The socket that one call used last, which is the only one that it can be blocked on."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._socket: socket.socket | None = None
        self._is_duplicate = False

    def follow(self, sock: socket.socket | None, *, is_duplicate: bool = False) -> None:
        with _lock:
            if self._socket is not None and self._is_duplicate:
                self._socket.close()
            self._socket, self._is_duplicate = sock, is_duplicate
            if sock is not None:
                _users[sock] = self

    def interrupt(self) -> None:
        with _lock, contextlib.suppress(OSError):
            if self._socket is not None and _users.get(self._socket) is self:
                self.scope.aborted_while_connecting = _is_connecting(self._socket)
                # Unlike close, shutdown wakes a blocked thread. The base method leaves TLS state alone.
                socket.socket.shutdown(self._socket, socket.SHUT_RDWR)


def _is_connecting(sock: socket.socket) -> bool:
    """Tell whether the other end has yet to accept the connection. Only Linux says so for certain."""
    if not hasattr(socket, "TCP_INFO") or sock.family not in (socket.AF_INET, socket.AF_INET6):
        return False
    return sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_INFO, 1)[0] == _TCP_SYN_SENT


@contextlib.contextmanager
def closing_sockets_on_abort(scope: Scope) -> Iterator[None]:
    """Tie the sockets that this thread uses to ``scope``."""
    # A listener cannot be removed, so a process that only parses Dags never gets one.
    if _first_call.acquire(blocking=False):
        sys.addaudithook(_on_audit_event)
    outer = getattr(_this_thread, "watch", None)
    watch = _this_thread.watch = _Watch(scope)
    try:
        with scope.on_abort(watch.interrupt):
            yield
    finally:
        _this_thread.watch = outer
        watch.follow(None)


def using_socket(sock: socket.socket | None) -> None:
    """Tell the running call which socket it is about to use, or with ``None`` that it is done with it."""
    if watch := getattr(_this_thread, "watch", None):
        watch.follow(sock)
        if sock is not None:
            watch.scope.check()


def _on_connect(sock: socket.socket) -> None:
    watch = getattr(_this_thread, "watch", None)
    if watch and sock.type == socket.SOCK_STREAM:
        # A TLS handshake moves the descriptor to a new object, out of our reach; a duplicate stays valid.
        watch.follow(socket.fromfd(sock.fileno(), sock.family, sock.type), is_duplicate=True)
        try:
            watch.scope.check()
        except Aborted:
            sock.close()
            raise


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "http.client.send":
        if isinstance(sock := arguments[0].sock, socket.socket):
            using_socket(sock)
    elif event == "socket.connect":
        _on_connect(arguments[0])
