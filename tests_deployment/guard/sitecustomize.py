"""Python runs this first in every process of the deployment: they reach, and listen on, loopback only."""

import sys

from airflow_consult.devkit import loopback


def refuse_other_interfaces(event, arguments):
    if event == "socket.bind" and isinstance(arguments[1], tuple):
        if not loopback.is_loopback(host := arguments[1][0]):
            raise loopback.NotLoopbackError(f"Refused to listen on {host!r}: only loopback is allowed here.")


loopback.guard()
sys.addaudithook(refuse_other_interfaces)
