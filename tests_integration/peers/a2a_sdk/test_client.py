"""The emulator against the official client, so that it cannot share a misreading with the hook."""

import asyncio

import httpx
import pytest
from a2a.client import ClientConfig, create_client
from a2a.helpers import get_artifact_text, new_text_message
from a2a.types import CancelTaskRequest, GetTaskRequest, Role, SendMessageRequest, TaskState

from airflow_consult.devkit.emulators.a2a import A2AEmulator


@pytest.mark.parametrize("version", ["1.0", "0.3"])
def test_the_official_client_reads_the_emulator(version):
    async def converse(emulator):
        async with httpx.AsyncClient(headers=emulator.connection["extra"]) as http:
            client = await create_client(emulator.url, ClientConfig(httpx_client=http, polling=True))

            async def send():
                request = SendMessageRequest(message=new_text_message("Covered?", role=Role.ROLE_USER))
                (reply,) = [reply async for reply in client.send_message(request)]
                return reply

            answered = await client.get_task(GetTaskRequest(id=(await send()).task.id))
            assert get_artifact_text(answered.artifacts[0]) == "Yes."
            assert (await send()).message.parts[0].text == "At once."
            cancelled = await client.cancel_task(CancelTaskRequest(id=(await send()).task.id))
            assert cancelled.status.state == TaskState.TASK_STATE_CANCELED

    with A2AEmulator(version=version) as emulator:
        emulator.script(emulator.answer("Yes."), emulator.message("At once."), emulator.blocked())
        asyncio.run(converse(emulator))
        assert not emulator.open_sessions
