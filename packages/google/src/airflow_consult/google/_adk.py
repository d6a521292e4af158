"""Consults an ADK agent, each of whose runs belongs to a session.

Given an id that it does not know, an agent may silently start afresh, so a session is always found or made
first. Older agents refuse to be given an id; a named session then carries its name in its state.
"""

import re
import threading
from typing import Any

from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentResponse
from airflow_consult.contract.adapter import Consultation, fitted_session_id, new_session_id
from airflow_consult.google._engine import Engine
from airflow_consult.google._errors import agent_raised, was_refused
from airflow_consult.google._values import member
from google.api_core.exceptions import AlreadyExists, GoogleAPICallError
from google.protobuf.struct_pb2 import Value

_ROLES = {"user": "user", "assistant": "model", "model": "model"}
_CALLER_CHOSEN_ID = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")
_PLAIN_ID = re.compile(r"[A-Za-z0-9_-]{1,128}")
_NO_SUCH_SESSION = re.compile(r"\bsession\b.{0,200}?\bnot found", re.IGNORECASE)
_NAME_KEY = "airflow_consult_session"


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
        return call.respond(engine.ask(call, call.options.payload({**arguments, "session_events": events})))

    sessions, name = Sessions(engine, call), call.request.session_id
    session_id = sessions.open() if name is None else sessions.resume(name)
    arguments[call.options.session_key or "session_id"] = session_id
    answer = engine.ask(call, call.options.payload(arguments))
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


class Sessions:
    def __init__(self, engine: Engine, call: Consultation[Any]) -> None:
        self._engine, self._call = engine, call
        self._to_delete: str | None = None
        self._opening = threading.Lock()

    def open(self) -> str:
        """Create a session, which is deleted when the call ends unless the caller learns its id."""
        self._engine.service.authorization()  # Without a token nothing is opened, so nothing is owed.
        self._call.release_session("the session", self._delete)
        with self._opening:
            return self._open()

    def _open(self) -> str:
        if not self._engine.chooses_session_ids:
            # With an id of our own, the session can be deleted even if the reply is lost.
            self._to_delete = new_session_id()
            try:
                self._to_delete = self._create(session_id=self._to_delete)
                return self._to_delete
            except GoogleAPICallError as error:
                if agent_raised(error) or was_refused(error):
                    self._to_delete = None
                if not agent_raised(error):
                    raise
        self._to_delete = self._create()
        self._engine.chooses_session_ids = True
        return self._to_delete

    def resume(self, name: str) -> str:
        """Return the id of the conversation called ``name``, creating it only if there is none."""
        fitted = fitted_session_id(name, _CALLER_CHOSEN_ID)
        # A session that was made elsewhere may have an id that we would not have chosen.
        ids = dict.fromkeys([name, fitted] if _PLAIN_ID.fullmatch(name) else [fitted])
        is_in_doubt = False
        for session_id in ids:
            if exists := self._exists(session_id):
                return session_id
            is_in_doubt |= exists is None
        # The list grows with the user's sessions, so it is read only if a look-up has failed.
        if is_in_doubt and (found := self._listed(name, fitted)):
            return found
        try:
            return self._create(session_id=fitted, state={_NAME_KEY: fitted})
        except GoogleAPICallError as error:
            if not (agent_raised(error) or isinstance(error, AlreadyExists)):
                raise
        # Either another process has just created it, or the agent chooses its own ids.
        if found := self._listed(name, fitted):
            return found
        created = self._create(state={_NAME_KEY: fitted})
        return self._listed(name, fitted) or created  # Processes that start together settle on one.

    def _exists(self, session_id: str) -> bool | None:
        """Tell whether there is such a session, or return ``None`` if the look-up does not show it."""
        try:
            found = member(self._manage("get_session", session_id=session_id), "id").string_value
        except GoogleAPICallError as error:
            return False if agent_raised(error) and _NO_SUCH_SESSION.search(error.message) else None
        return True if found == session_id else None

    def _listed(self, name: str, fitted: str) -> str | None:
        listing = member(self._manage("list_sessions"), "sessions")
        if not listing.HasField("list_value"):
            raise _unreadable("list its sessions")
        labels = {
            member(session, "id").string_value: member(session, "state", _NAME_KEY).string_value
            for session in listing.list_value.values
        }
        labelled = sorted(session_id for session_id, label in labels.items() if label == fitted)
        return next((session_id for session_id in (name, fitted, *labelled) if session_id in labels), None)

    def _create(self, **arguments: Any) -> str:
        created = self._manage("create_session", finishing=True, **arguments)
        if not (session_id := member(created, "id").string_value):
            raise _unreadable("give the id of a new session")
        return session_id

    def _delete(self) -> None:
        with self._call.scope.holding(self._opening):  # A deletion must not overtake the creation.
            if self._to_delete:
                self._manage("delete_session", session_id=self._to_delete)

    def _manage(self, action: str, *, finishing: bool = False, **arguments: Any) -> Value:
        engine = self._engine
        method = engine.method.name.replace("stream_query", action)
        return engine.service.manage(
            self._call, method, {"user_id": engine.user_id, **arguments}, finishing=finishing
        )


def _unreadable(what: str) -> ManagedAgentInvocationError:
    return ManagedAgentInvocationError(
        f"The engine did not {what} as an ADK agent does.",
        remedy="If it is not one, give class_method and input_key.",
    )
