"""Keeps a process that is meant to talk only to emulators from reaching anything else."""

import ipaddress
import os
import socket
import sys
from collections.abc import Callable
from typing import Any

__all__ = ["OFFLINE_ENVIRONMENT", "NotLoopbackError", "guard", "is_loopback"]

OFFLINE_ENVIRONMENT = {
    "AWS_EC2_METADATA_DISABLED": "true",
    "NO_GCE_CHECK": "true",
    "PYDANTIC_AI_NO_VERSION_CHECK": "1",
    # The guard cannot see the sockets that gRPC opens in C, so other hosts go to a proxy that does not exist.
    "grpc_proxy": "http://127.0.0.1:0",
    "no_grpc_proxy": "127.0.0.1,localhost,::1",
}
"""Stops SDKs from probing metadata addresses and default hosts."""


class NotLoopbackError(RuntimeError):
    """Code tried to reach another machine."""


def is_loopback(host: str) -> bool:
    """Tell, without a look-up, whether ``host`` is this machine."""
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def guard(allowed: Callable[[str], bool] = is_loopback) -> None:
    """Make every later connection or datagram to a host that is not ``allowed`` raise. This is permanent."""
    os.environ.update(OFFLINE_ENVIRONMENT)
    # Airflow looks up the machine's own name to label its logs.
    own_names = {socket.gethostname(), "0.0.0.0", "::"}

    def on_audit_event(event: str, arguments: tuple[Any, ...]) -> None:
        if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
            host = arguments[1][0]
        elif event == "socket.getaddrinfo" and arguments[0] and arguments[0] not in own_names:
            host = arguments[0]
        else:
            return
        if not allowed(os.fsdecode(host)):
            raise NotLoopbackError(f"Refused to reach {host!r}: only loopback is allowed here.")

    sys.addaudithook(on_audit_event)
