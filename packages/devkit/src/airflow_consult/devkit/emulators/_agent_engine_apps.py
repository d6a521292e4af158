"""Stand-ins for the agents that Agent Engine hosts, with the methods and parameters of Google's templates."""

import itertools
import re
from collections.abc import Mapping
from typing import Any, ClassVar, NamedTuple

_SESSION_ID = re.compile(r"[a-z]([a-z0-9-]{0,61}[a-z0-9])?")
_REASONING = "The policy decides this."
_FILLER = "Let me look that up."


class ReceivedPrompt(NamedTuple):
    """A prompt and its session. A stand-in returns this, and the emulator's script then gives the answer."""

    prompt: str
    session_id: str | None = None


class CustomApp:
    agent_framework = "custom"

    def register_operations(self) -> dict[str, list[str]]:
        return {"": ["query"]}

    def query(self, *, input: Any) -> ReceivedPrompt:
        return ReceivedPrompt(str(input))

    def output(self, text: str, *, working: bool) -> Any:
        """Return the framework's output for this answer. ``working`` adds reasoning and a tool step."""
        return text


class Ag2App(CustomApp):
    agent_framework = "ag2"

    def output(self, text: str, *, working: bool) -> Any:
        messages = [{"role": "assistant", "content": said} for said in [_FILLER] * working + [text]]
        return {
            "summary": text,
            "messages": messages,
            "context_variables": None,
            "last_speaker": None,
            "cost": None,
        }


class LlamaIndexApp(CustomApp):
    agent_framework = "llama-index"

    def output(self, text: str, *, working: bool) -> Any:
        return {"response": text, "source_nodes": [], "metadata": None}


class _ConfigurableApp(CustomApp):
    """An agent that takes a conversation id in ``config``, and uses it only if it has a store."""

    conversation_key: ClassVar[str]

    def __init__(self, has_store: bool) -> None:
        self.has_store = has_store

    def query(self, *, input: Any, config: Any = None) -> ReceivedPrompt:
        if isinstance(input, Mapping):
            input = input["messages"][-1]["content"]
        prompt = input if isinstance(input, str) else "".join(part.get("text", "") for part in input)
        return ReceivedPrompt(
            prompt, config["configurable"][self.conversation_key] if self.has_store else None
        )


class LangChainApp(_ConfigurableApp):
    agent_framework = "langchain"
    conversation_key = "session_id"

    def output(self, text: str, *, working: bool) -> Any:
        return {"input": "A question.", "output": text, **({"history": []} if self.has_store else {})}


class LangGraphApp(_ConfigurableApp):
    agent_framework = "langgraph"
    conversation_key = "thread_id"

    def register_operations(self) -> dict[str, list[str]]:
        return {"": ["query", "get_state"]}

    def get_state(self, config: Any = None) -> Any:
        if not self.has_store:
            raise ValueError("No checkpointer set")
        return {"values": {}, "next": [], "config": config}

    def output(self, text: str, *, working: bool) -> Any:
        def message(name: str, content: Any, **fields: Any) -> Any:
            path = ["langchain", "schema", "messages", f"{name}Message"]
            kwargs = {"content": content, "type": name.lower(), **fields}
            return {"lc": 1, "type": "constructor", "id": path, "kwargs": kwargs}

        steps = [
            message(
                "AI", _FILLER, tool_calls=[{"name": "look_up", "args": {}, "id": "1", "type": "tool_call"}]
            ),
            message("Tool", "Found.", tool_call_id="1"),
        ]
        blocks = [{"type": "thinking", "thinking": _REASONING}, {"type": "text", "text": text}]
        usage = {"input_tokens": 11, "output_tokens": 7, "total_tokens": 18}
        answer = message("AI", blocks if working else text, usage_metadata=usage, tool_calls=[])
        return {"messages": [message("Human", "A question."), *(steps if working else []), answer]}


class AdkApp:
    """An ADK app on the platform's own session store."""

    agent_framework = "google-adk"

    def __init__(self, open_sessions: set[str]) -> None:
        self._open = open_sessions
        self._sessions: dict[str, dict[str, Any]] = {}
        self._numbers = itertools.count(4_000_000_000_000_000_000)

    def register_operations(self) -> dict[str, list[str]]:
        sessions = ["get_session", "list_sessions", "create_session", "delete_session"]
        return {
            "": sessions,
            "async": [f"async_{name}" for name in sessions],
            "stream": ["stream_query"],
            "async_stream": ["async_stream_query"],
        }

    def create_session(self, *, user_id: str, session_id: str | None = None, state: Any = None) -> Any:
        if session_id is not None and not _SESSION_ID.fullmatch(session_id):
            raise ValueError(f"Invalid session id {session_id!r}.")
        session_id = session_id or str(next(self._numbers))
        session: dict[str, Any] = {"id": session_id, "user_id": user_id, "state": state or {}, "events": []}
        if self._sessions.setdefault(session_id, session) is not session:
            raise ValueError(f"The session {session_id} already exists.")
        self._open.add(session_id)
        return session

    def get_session(self, *, user_id: str, session_id: str) -> Any:
        session = self._sessions.get(session_id)
        if not session or session["user_id"] != user_id:
            raise RuntimeError("Session not found.")
        return session

    def list_sessions(self, *, user_id: str) -> Any:
        return {"sessions": [each for each in list(self._sessions.values()) if each["user_id"] == user_id]}

    def delete_session(self, *, user_id: str, session_id: str) -> None:
        self.get_session(user_id=user_id, session_id=session_id)
        del self._sessions[session_id]
        self._open.discard(session_id)

    def stream_query(self, *, message: Any, user_id: str, session_id: str | None = None) -> ReceivedPrompt:
        if session_id is None:
            session_id = self.create_session(user_id=user_id)["id"]
        self.get_session(user_id=user_id, session_id=session_id)
        return ReceivedPrompt(str(message), session_id)

    def async_stream_query(
        self, *, message: Any, user_id: str, session_id: str | None = None, session_events: Any = None
    ) -> ReceivedPrompt:
        if session_events is None:
            return self.stream_query(message=message, user_id=user_id, session_id=session_id)
        if session_id:
            raise ValueError("A run takes session_id or session_events, not both.")
        return ReceivedPrompt(str(message))

    async_create_session = create_session
    async_get_session = get_session
    async_list_sessions = list_sessions
    async_delete_session = delete_session


def adk_event(*parts: Any, role: str = "model", **fields: Any) -> dict[str, Any]:
    event = {"author": "assistant", "invocation_id": "e-emulated", "actions": {}, **fields}
    return {**event, "content": {"role": role, "parts": list(parts)}} if parts else event


def adk_events(text: str, *, working: bool) -> list[dict[str, Any]]:
    """Return the events of a run with this answer. ``working`` adds reasoning and a tool step."""
    finished: dict[str, Any] = {
        "finish_reason": "STOP",
        "usage_metadata": {"prompt_token_count": 11, "candidates_token_count": 7},
    }
    tool = {"id": "1", "name": "look_up"}
    steps = [
        adk_event(
            {"text": _REASONING, "thought": True},
            {"text": _FILLER},
            {"function_call": {**tool, "args": {}}},
            **finished,
        ),
        adk_event({"function_response": {**tool, "response": {"found": True}}}, role="user"),
    ]
    return [*(steps if working else []), adk_event({"text": text}, **finished)]
