"""The floor for A2A: the same requests and pauses, made with a bare httpx2 client."""

import time
import uuid
from collections.abc import Callable
from typing import Any

import httpx2


def bare_call(emulator_connection: dict[str, Any], agent_id: str) -> Callable[[str], str]:
    """Fetch the card, and return a function that sends a prompt in A2A 1.0 and polls for its answer."""
    client = httpx2.Client(
        headers={**emulator_connection["extra"], "A2A-Version": "1.0"},
        limits=httpx2.Limits(max_connections=None),
        timeout=None,
    )
    card = client.get(f"{emulator_connection['host']}{agent_id.rstrip('/')}/.well-known/agent-card.json")
    url = httpx2.URL(card.json()["supportedInterfaces"][0]["url"])

    def rpc(method: str, **params: Any) -> Any:
        response = client.post(url, json={"jsonrpc": "2.0", "id": 1, "method": method, "params": params})
        return response.raise_for_status().json()["result"]

    def call(prompt: str) -> str:
        message = {"messageId": str(uuid.uuid4()), "role": "ROLE_USER", "parts": [{"text": prompt}]}
        configuration = {"returnImmediately": True, "historyLength": 0}
        task = rpc("SendMessage", message=message, configuration=configuration)["task"]
        pause = 0.02
        while task["status"]["state"] in ("TASK_STATE_SUBMITTED", "TASK_STATE_WORKING"):
            time.sleep(pause)
            pause = min(pause * 1.5, 2.0)
            task = rpc("GetTask", id=task["id"], historyLength=0)
        return "".join(part.get("text", "") for part in task["artifacts"][0]["parts"])

    return call
