"""A certificate for 127.0.0.1, for the emulators of platforms whose clients insist on HTTPS."""

import atexit
import functools
import os
import ssl
import tempfile
import threading
from dataclasses import dataclass
from pathlib import Path

import trustme

_issuing = threading.Lock()


@dataclass(frozen=True)
class LoopbackTls:
    """What a server on loopback needs to speak TLS, and its clients to trust it.

    :param context: For the server.
    :param ca_file: The certificate of the authority that signed it. It lasts as long as this process.
    """

    context: ssl.SSLContext
    ca_file: Path

    @property
    def environment(self) -> dict[str, str]:
        """The variables that make ssl, httpx2 and requests trust this authority and no other."""
        return dict.fromkeys(("SSL_CERT_FILE", "REQUESTS_CA_BUNDLE"), str(self.ca_file))


def loopback_tls() -> LoopbackTls:
    """Return this process's one certificate, so that a client that trusts any emulator trusts them all."""
    with _issuing:
        return _issue()


@functools.cache
def _issue() -> LoopbackTls:
    authority = trustme.CA()
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    with tempfile.NamedTemporaryFile(prefix="airflow-consult-ca-", suffix=".pem", delete=False) as file:
        file.write(authority.cert_pem.bytes())
    atexit.register(_remove, Path(file.name), os.getpid())
    return LoopbackTls(context, Path(file.name))


def _remove(ca_file: Path, owner: int) -> None:
    if os.getpid() == owner:  # A forked child inherits exit handlers, and may exit first.
        ca_file.unlink(missing_ok=True)
