import subprocess
import sys

import pytest

from airflow_consult.devkit.loopback import is_loopback


@pytest.mark.parametrize("host", ["127.0.0.1", "127.8.0.1", "::1", "localhost", "LOCALHOST"])
def test_loopback_hosts(host):
    assert is_loopback(host)


@pytest.mark.parametrize("host", ["192.0.2.1", "2001:db8::1", "example.invalid", "127.0.0.1.invalid", ""])
def test_other_hosts(host):
    assert not is_loopback(host)


def test_the_guard_refuses_what_is_not_allowed():
    """It cannot be undone, hence the new process. Its own server stands in for a forbidden host."""
    script = """
import socket
from airflow_consult.devkit import loopback

with socket.create_server(("127.0.0.1", 0)) as server:
    loopback.guard()
    socket.create_connection(server.getsockname()).close()
    print("allowed")
    loopback.guard(allowed=lambda host: False)
    socket.socket().connect(server.getsockname())
"""
    result = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True)
    assert result.stdout == "allowed\n"
    assert "NotLoopbackError: Refused to reach '127.0.0.1'" in result.stderr
