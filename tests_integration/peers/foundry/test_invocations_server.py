"""Agents written on Microsoft's server for the invocations protocol."""

import json
from collections import Counter

import pytest
from azure.ai.agentserver.invocations import InvocationAgentServerHost
from starlette.responses import JSONResponse, PlainTextResponse, StreamingResponse

from airflow_consult.contract import ManagedAgentRequest, bucket_of

REQUEST = ManagedAgentRequest(prompt="Zoë is covered.", timeout=60)


def server(reply):
    """Return a server whose agent answers with ``reply(message, session_id)``."""
    app = InvocationAgentServerHost(configure_observability=None)

    @app.invoke_handler
    async def handle(request):
        return reply((await request.json())["message"], request.state.session_id)

    return app


def streamed(form, frames):
    return StreamingResponse(
        (form.format(json.dumps(frame)) for frame in frames), media_type="text/event-stream"
    )


REPLIES = {
    "json": lambda text, session: JSONResponse({"response": text, "session_id": session}),
    "text": lambda text, session: PlainTextResponse(text),
    "lines labelled as events": lambda text, session: streamed("{}\n", [{"delta": each} for each in text]),
    "events that end with the whole": lambda text, session: streamed(
        "data: {}\n\n",
        [
            *({"type": "token", "content": each} for each in text),
            {"type": "done", "full_text": text, "invocation_id": "7", "session_id": session},
        ],
    ),
}


@pytest.mark.parametrize("form", REPLIES)
def test_the_answer_is_found(deploy, form):
    agent, gateway = deploy(server(REPLIES[form]), invocations=True)
    assert agent.invoke(REQUEST).text == REQUEST.prompt
    assert not gateway.open_sessions


def test_an_id_that_the_server_would_replace_still_continues(deploy):
    turns = Counter()

    def count(text, session):
        turns[session] += 1
        return PlainTextResponse(f"Turn {turns[session]}")

    agent, _ = deploy(server(count), invocations=True)
    request = ManagedAgentRequest(prompt="Hello", session_id="Zoë / claim 4411")
    assert [agent.invoke(request).text for _ in range(2)] == ["Turn 1", "Turn 2"]


def test_a_crash_is_transient_and_frees_the_sandbox(deploy):
    agent, gateway = deploy(server(lambda text, session: 1 / 0), invocations=True)
    with pytest.raises(Exception, match="500") as caught:
        agent.invoke(REQUEST)
    assert bucket_of(caught.value) == "transient"
    assert not gateway.open_sessions
