"""Lets an aborted call close the socket that it is blocked on, whichever library opened it.

SDK timeouts restart with every byte, and token requests are made deep inside libraries that offer no handle
on them. The interpreter's audit events show each connection and each ``http.client`` request, so one
listener serves botocore, requests and urllib3 alike. It also turns on keep-alive probes, which few of them
offer. It acts only on the thread of a running call.
"""

import contextlib
import os
import socket
import sys
import threading
from collections.abc import Iterator
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary, ref

from airflow_consult.contract._runtime.forks import PerProcess
from airflow_consult.contract._runtime.scope import Aborted, Scope

_TCP_SYN_SENT = 2
_INTERNET = (socket.AF_INET, socket.AF_INET6)
# A NAT gateway forgets a connection that is silent while the agent thinks. macOS has the second name.
_PROBES = {"TCP_KEEPIDLE": 45, "TCP_KEEPALIVE": 45, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 4}

_this_thread = threading.local()
_first_call = threading.Lock()
_lock = PerProcess(threading.RLock)
# A pooled socket passes from call to call, and only its present user may close it.
# The user is held weakly too, as it leads back to its client, whose sockets would then never be freed.
_users: "WeakKeyDictionary[socket.socket, ref[_Watch]]" = WeakKeyDictionary()


class _Descriptor(NamedTuple):
    """A new connection. A TLS handshake moves it to another socket object, out of our reach."""

    number: int
    inode: int


class _Watch:
    """The socket that one call used last, which is the only one that it can be blocked on."""

    def __init__(self, scope: Scope) -> None:
        self.scope = scope
        self._socket: socket.socket | _Descriptor | None = None

    def follow(self, sock: socket.socket | _Descriptor | None) -> None:
        with _lock():
            self._socket = sock
            if isinstance(sock, socket.socket):
                _users[sock] = ref(self)

    def interrupt(self) -> None:
        with _lock(), contextlib.suppress(OSError):
            if isinstance(self._socket, _Descriptor):
                self._shut_if_still_open(self._socket)
            elif self._socket is not None and _users.get(self._socket) == ref(self):
                self._shut(self._socket)

    def _shut_if_still_open(self, descriptor: _Descriptor) -> None:
        duplicate = os.dup(descriptor.number)  # The number may pass to another file at any moment.
        if os.fstat(duplicate).st_ino != descriptor.inode:
            return os.close(duplicate)
        with socket.socket(fileno=duplicate) as sock:
            return self._shut(sock)

    def _shut(self, sock: socket.socket) -> None:
        self.scope.aborted_while_connecting = _is_connecting(sock)
        # Unlike close, shutdown wakes a blocked thread. The base method leaves TLS state alone.
        socket.socket.shutdown(sock, socket.SHUT_RDWR)


def _is_connecting(sock: socket.socket) -> bool:
    """Tell whether the other end has yet to accept the connection. Only Linux says so for certain."""
    if not hasattr(socket, "TCP_INFO") or sock.family not in _INTERNET:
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
        _probe_when_silent(sock)
        watch.follow(_Descriptor(sock.fileno(), os.fstat(sock.fileno()).st_ino))
        try:
            watch.scope.check()
        except Aborted:
            sock.close()
            raise


def _probe_when_silent(sock: socket.socket) -> None:
    if sock.family in _INTERNET:
        sock.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
        for name, value in _PROBES.items():
            if hasattr(socket, name):
                sock.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)


def _on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
    if event == "http.client.send":
        if isinstance(sock := arguments[0].sock, socket.socket):
            using_socket(sock)
    elif event == "socket.connect":
        _on_connect(arguments[0])
