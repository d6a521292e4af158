"""A WSGI application on loopback."""

import contextlib
import threading
from dataclasses import dataclass, field

from werkzeug import Request
from werkzeug.serving import make_server


@dataclass
class Site:
    url: str
    requests: list[Request] = field(default_factory=list)
    """What arrived, without the bodies."""


@contextlib.contextmanager
def serving(application):
    def recording(environ, start_response):
        site.requests.append(Request(dict(environ), shallow=True))
        return application(environ, start_response)

    server = make_server("127.0.0.1", 0, recording, threaded=True)
    site = Site(f"http://127.0.0.1:{server.server_port}")
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        yield site
    finally:
        server.shutdown()
        server.server_close()
