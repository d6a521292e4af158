"""The emulator as Foundry's gateway, with Microsoft's own agent server as the container behind it."""

import contextlib

import httpx2
import pytest

from airflow_consult.azure import FoundryAgentHook
from airflow_consult.devkit.emulators import Reply
from airflow_consult.devkit.emulators.foundry import FoundryEmulator, FoundryInvocationsEmulator


@pytest.fixture(autouse=True)
def _not_hosted(monkeypatch, tmp_path):
    # A server that believes it is on Foundry signs in with the machine's identity.
    monkeypatch.delenv("FOUNDRY_HOSTING_ENVIRONMENT", raising=False)
    monkeypatch.setenv("AGENTSERVER_STATE_ROOT", str(tmp_path))


@pytest.fixture
def deploy(serve, monkeypatch):
    """Return a function that puts an agent server behind a gateway, and gives the agent and the gateway."""
    with contextlib.ExitStack() as stack:

        def deploy(app, *, invocations=False):
            container = stack.enter_context(
                httpx2.Client(base_url=serve(lambda url: app), trust_env=False, timeout=60)
            )

            def forward(method, path, **request):
                reply = container.request(method, path, **request)
                return Reply([reply.content], reply.status_code, reply.headers.get("Content-Type", ""))

            if invocations:
                gateway = FoundryInvocationsEmulator()
                gateway.script(
                    lambda seen: forward(
                        "POST", "/invocations", json=seen.body, params={"agent_session_id": seen.session_id}
                    )
                )
            else:
                gateway = FoundryEmulator()
                gateway.script(lambda seen: forward("POST", "/responses", json=seen.body))
                gateway.start_run = gateway.reply_to
                gateway.retrieve_run = lambda run: forward("GET", f"/responses/{run}")
                gateway.cancel_run = lambda run: forward("POST", f"/responses/{run}/cancel")
            for name, value in stack.enter_context(gateway).environment("foundry").items():
                monkeypatch.setenv(name, value)
            return FoundryAgentHook("foundry").agent(gateway.agent_id), gateway

        yield deploy
