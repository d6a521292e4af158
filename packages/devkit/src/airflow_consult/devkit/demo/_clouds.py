"""What the demo's Dag talks to, on loopback: a bucket, an AgentCore that is down, and an Agent Engine."""

import contextlib
import json
import os
import threading
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

from airflow_consult.devkit.emulators import Invocation, Reply
from airflow_consult.devkit.emulators.agent_engine import AgentEngineEmulator
from airflow_consult.devkit.emulators.agentcore import AgentCoreEmulator

_POLICIES = {
    "H-2041": "water damage and fire up to $10,000, less a $500 deductible",
    "H-3307": "theft and fire up to $5,000, less a $250 deductible",
}


@dataclass(frozen=True)
class Visit:
    """A question that reached a platform, and the status of its reply."""

    platform: str
    prompt: str
    status: int


class Clouds:
    """The emulators, and a record of what their agents were asked."""

    def __init__(self) -> None:
        self.visits: list[Visit] = []
        self._aws, self._google = AgentCoreEmulator(), AgentEngineEmulator()
        self._aws.script(self._fail)
        self._google.script(self._answer)

    @contextlib.contextmanager
    def running(self) -> Iterator[None]:
        """Start the emulators, and point the Dag's connections at them."""
        with self._aws, self._google, _serving_buckets() as url:
            s3 = {**self._aws.connection, "extra": {"region_name": "us-east-1", "endpoint_url": url}}
            os.environ["AIRFLOW_CONN_CLAIM_FILES"] = json.dumps(s3)
            os.environ.update(self._aws.environment("aws_agents"))
            os.environ.update(self._google.environment("gcp_agents"))
            yield

    @property
    def open_sessions(self) -> int:
        """How many sessions the platforms would still bill for."""
        return len(self._aws.open_sessions) + len(self._google.open_sessions)

    def _fail(self, invocation: Invocation) -> Reply:
        return self._recorded("AgentCore", invocation, self._aws.failure("unavailable"))

    def _answer(self, invocation: Invocation) -> Reply:
        known = [f"{name} covers {terms}." for name, terms in _POLICIES.items() if name in invocation.prompt]
        answer = " ".join(known) or "Which policy do you mean? Give me its number."
        return self._recorded("Agent Engine", invocation, self._google.stream(answer))

    def _recorded(self, platform: str, invocation: Invocation, reply: Reply) -> Reply:
        self.visits.append(Visit(platform, invocation.prompt, reply.status))
        return reply


@contextlib.contextmanager
def _serving_buckets() -> Iterator[str]:
    """Yield the address of a plain file server. It can stand in for S3, as the demo only reads keys."""
    handler = partial(SimpleHTTPRequestHandler, directory=str(Path(__file__).with_name("buckets")))
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}"
        finally:
            server.shutdown()
