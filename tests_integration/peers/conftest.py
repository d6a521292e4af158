"""For peers that are ASGI applications."""

import contextlib
import socket
import threading

import pytest

from airflow_consult.devkit.conformance import eventually


@pytest.fixture
def serve():
    """Return a function that serves ``build_app(url)`` on loopback until the test ends, and gives the URL."""
    import uvicorn

    with contextlib.ExitStack() as stack:

        def start(build_app):
            listener = stack.enter_context(socket.create_server(("127.0.0.1", 0)))
            url = f"http://127.0.0.1:{listener.getsockname()[1]}"
            server = uvicorn.Server(uvicorn.Config(build_app(url), log_level="critical"))
            thread = threading.Thread(target=server.run, args=([listener],), daemon=True)
            thread.start()
            stack.callback(thread.join, 10)
            stack.callback(setattr, server, "should_exit", True)
            assert eventually(lambda: server.started)
            return url

        yield start
