"""Python runs this first in every process of the deployment: they reach, and listen on, loopback only."""

import sys

from airflow_consult.devkit import loopback


def refuse_other_interfaces(event, arguments):
    address = arguments[1] if event == "socket.bind" else None
    if isinstance(address, tuple) and not loopback.is_loopback(address[0]):
        raise loopback.NotLoopbackError(f"Refused to listen on {address[0]!r}: only loopback is allowed.")


loopback.guard()
sys.addaudithook(refuse_other_interfaces)
