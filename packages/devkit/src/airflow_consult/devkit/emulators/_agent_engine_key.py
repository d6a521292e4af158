"""A throw-away service account key, which is good only at an emulator's token endpoint."""

import json
import shutil
import tempfile
import weakref
from functools import cache
from pathlib import Path
from urllib.parse import parse_qs

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa
from google.auth import jwt

from airflow_consult.devkit.emulators._http import HttpRequest


class ServiceAccountKey:
    """A key, kept in a file: Airflow's secrets masker slows down with each key held in a connection."""

    def __init__(self) -> None:
        self.path = Path(tempfile.mkdtemp(prefix="agent-engine-")) / "key.json"
        weakref.finalize(self, shutil.rmtree, self.path.parent, ignore_errors=True)

    def write(self, *, token_uri: str) -> None:
        key = {
            "type": "service_account",
            "project_id": "example-project",
            "client_email": "airflow@example-project.iam.example",
            "private_key": _key_pair()[0],
            "token_uri": token_uri,
        }
        self.path.write_text(json.dumps(key))

    def signed(self, request: HttpRequest) -> bool:
        """Tell whether a request for a token carries an assertion signed with this key."""
        try:
            assertion = parse_qs(request.body.decode())["assertion"][0]
            jwt.decode(assertion, _key_pair()[1])  # type: ignore[no-untyped-call]
        except (KeyError, ValueError):
            return False
        return True


@cache
def _key_pair() -> tuple[str, str]:
    key = rsa.generate_private_key(public_exponent=65537, key_size=2048)
    pem = serialization.Encoding.PEM
    private = key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    public = key.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
    return private.decode(), public.decode()
