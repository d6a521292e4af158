"""Consults an ADK agent, each of whose runs belongs to a session."""

from typing import Any

from airflow_consult.contract import ManagedAgentResponse
from airflow_consult.contract.adapter import Consultation
from airflow_consult.google._adk_sessions import Sessions
from airflow_consult.google._engine import Engine

_ROLES = {"user": "user", "assistant": "model", "model": "model"}


def consult(engine: Engine, call: Consultation[Any]) -> ManagedAgentResponse:
    *history, (_, prompt) = _turns(call)
    arguments: dict[str, Any] = {call.options.input_key or "message": prompt, "user_id": engine.user_id}
    if history:
        # The agent makes a session of these events, and deletes it itself.
        _check_takes_history(engine, call)
        events = [
            {"author": role, "invocation_id": "history", "content": {"role": role, "parts": [{"text": text}]}}
            for role, text in history
        ]
        return call.respond(engine.ask(call, {**arguments, "session_events": events}))

    sessions, name = Sessions(engine, call), call.request.session_id
    session_id = sessions.open() if name is None else sessions.resume(name)
    answer = engine.ask(call, {**arguments, "session_id": session_id})
    return call.respond(answer, session_id=None if call.is_one_off else name or session_id)


def _turns(call: Consultation[Any]) -> list[tuple[str, str]]:
    turns = call.turns(_ROLES)
    if turns[-1][0] != "user":
        raise ValueError(f"{call.ref} answers the last message, so that one must have the role 'user'.")
    return [(_ROLES[role], text) for role, text in turns]


def _check_takes_history(engine: Engine, call: Consultation[Any]) -> None:
    if not call.is_one_off:
        raise ValueError(
            f"{call.ref} takes earlier turns from its session or from messages, not from both. "
            "With session_id or keep_session, send only the new message."
        )
    if engine.method.lacks("session_events") or engine.method.name == "stream_query":
        raise ValueError(
            f"{call.ref} takes one message at a time, as its {engine.method.name} has no session_events. "
            "Use session_id for a conversation, or deploy the agent with a newer ADK."
        )
