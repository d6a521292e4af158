"""A real ADK app with a scripted model, hosted by the emulator."""

import asyncio

import pytest
import vertexai
from google.adk.agents import LlmAgent
from google.adk.models import BaseLlm, LlmResponse
from google.adk.sessions import InMemorySessionService
from google.auth.credentials import AnonymousCredentials
from google.genai import types
from vertexai.agent_engines import AdkApp
from vertexai.agent_engines.templates import adk as template

from airflow_consult.contract import ManagedAgentRequest
from airflow_consult.devkit.emulators.agent_engine import AgentEngineEmulator
from airflow_consult.google import AgentEngineHook


def said(*parts, **fields):
    usage = types.GenerateContentResponseUsageMetadata(prompt_token_count=11, candidates_token_count=7)
    fields = {"finish_reason": "STOP", "usage_metadata": usage, **fields}
    return LlmResponse(content=types.Content(role="model", parts=list(parts)), **fields)


class ScriptedModel(BaseLlm):
    """Does what the prompt names. For any other prompt it repeats all that it has been told."""

    model: str = "scripted"

    async def generate_content_async(self, llm_request, stream=False):
        last = llm_request.contents[-1].parts[0]
        if last.function_response:
            yield said({"text": f"Café ✓ {last.function_response.response['result']}"})
        elif last.text == "tool":
            call = {"name": "look_up", "args": {"claim": 4411}}
            yield said(
                {"text": "Private.", "thought": True}, {"text": "One moment."}, {"function_call": call}
            )
        elif last.text == "blocked":
            yield LlmResponse(error_code="SAFETY", finish_reason="SAFETY")
        elif last.text == "long":
            yield said({"text": "The claim is"}, finish_reason="MAX_TOKENS")
        elif last.text == "crash":
            raise RuntimeError("The model is broken.")
        else:
            yield said(
                {"text": " | ".join(part.text for each in llm_request.contents for part in each.parts)}
            )


def look_up(claim: int) -> str:
    """Look a claim up."""
    return f"Claim {claim} is covered."


@pytest.fixture
def agent_named():
    return lambda name, **settings: LlmAgent(name=name, model=ScriptedModel(), tools=[look_up], **settings)


@pytest.fixture
def deploy(monkeypatch, agent_named):
    """Host an agent, and return a function that lists the ids of its sessions."""
    # The app would otherwise look for credentials, and set up telemetry.
    vertexai.init(project="example-project", location="us-central1", credentials=AnonymousCredentials())
    monkeypatch.setattr(template, "_default_instrumentor_builder", lambda *args, **kwargs: None)
    emulator = AgentEngineEmulator()

    def deploy(agent=None, store=None):
        store = store or InMemorySessionService()
        emulator.app = AdkApp(
            agent=agent or agent_named("claims"), app_name="claims", session_service_builder=lambda: store
        )
        emulator.app.set_up()

        def sessions():
            listing = asyncio.run(store.list_sessions(app_name="claims", user_id="airflow"))
            return [session.id for session in listing.sessions]

        return sessions

    with emulator:
        for name, value in emulator.environment("gcp").items():
            monkeypatch.setenv(name, value)
        yield deploy


@pytest.fixture
def ask():
    """Ask through a new hook each time, as separate tasks would."""

    def ask(prompt=None, **request):
        agent = AgentEngineHook("gcp").agent(AgentEngineEmulator.agent_id)
        return agent.invoke(ManagedAgentRequest(prompt=prompt, timeout=60, **request))

    return ask
