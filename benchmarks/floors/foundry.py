"""The floor for Foundry: the requests of a one-off consultation, made with httpx2 alone."""

import uuid
from collections.abc import Callable
from typing import Any

import httpx2


def bare_call(emulator_connection: dict[str, Any], agent_id: str) -> Callable[[str], str]:
    """Return a function that asks a hosted agent over Responses, then deletes its sandbox.

    The emulator's ``environment`` must be in force, so that its certificate is trusted.
    """
    extra = emulator_connection["extra"]
    client = httpx2.Client(timeout=None, limits=httpx2.Limits(max_connections=None))
    form = {
        "grant_type": "client_credentials",
        "client_id": emulator_connection["login"],
        "client_secret": emulator_connection["password"],
        "scope": "https://ai.azure.com/.default",
    }
    granted = client.post(f"{extra['authority']}/{extra['tenantId']}/oauth2/v2.0/token", data=form)
    client.headers["Authorization"] = f"Bearer {granted.json()['access_token']}"
    endpoint = f"{emulator_connection['host']}/agents/{agent_id}/endpoint"

    def call(prompt: str) -> str:
        sandbox = uuid.uuid4().hex
        reply = client.post(
            f"{endpoint}/protocols/openai/responses?api-version=v1",
            json={"input": prompt, "agent_session_id": sandbox},
        )
        client.delete(f"{endpoint}/sessions/{sandbox}?api-version=v1").raise_for_status()
        return str(reply.raise_for_status().json()["output"][-1]["content"][0]["text"])

    return call
