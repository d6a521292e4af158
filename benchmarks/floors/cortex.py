"""The floor for Cortex: the one request of a consultation, made with a bare httpx2 client."""

import json
from collections.abc import Callable
from typing import Any

import httpx2


def bare_call(emulator_connection: dict[str, Any], agent_id: str) -> Callable[[str], str]:
    """Build the client once. ``SSL_CERT_FILE`` must already name the emulator's authority."""
    database, schema, name = agent_id.split(".")
    host = emulator_connection["extra"]["host"]
    url = f"https://{host}/api/v2/databases/{database}/schemas/{schema}/agents/{name}:run"
    client = httpx2.Client(
        headers={
            "Authorization": f"Bearer {emulator_connection['password']}",
            "X-Snowflake-Authorization-Token-Type": "PROGRAMMATIC_ACCESS_TOKEN",
            "Accept": "text/event-stream",
        },
        limits=httpx2.Limits(max_connections=None, max_keepalive_connections=None),
        timeout=None,
    )

    def call(prompt: str) -> str:
        messages = [{"role": "user", "content": [{"type": "text", "text": prompt}]}]
        stream = client.post(url, json={"messages": messages, "stream": True}).raise_for_status().content
        reply = json.loads(stream.partition(b"event: response\ndata: ")[2].partition(b"\n")[0])
        return "\n\n".join(item["text"] for item in reply["content"] if item["type"] == "text")

    return call
