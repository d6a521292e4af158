"""Azure AI Foundry on loopback: one project, and the Entra ID authority that issues its tokens."""

import re
import time
import uuid
from dataclasses import replace
from typing import Any
from urllib.parse import unquote

from airflow_consult.devkit.emulators import _entra
from airflow_consult.devkit.emulators._a2a_agent import A2AAgent
from airflow_consult.devkit.emulators._base import Failure, Invocation, Reply
from airflow_consult.devkit.emulators._http import FAILURE_STATUSES, HttpEmulator, HttpRequest, first_text
from airflow_consult.devkit.emulators._tls import loopback_tls

__all__ = ["FoundryA2AEmulator", "FoundryEmulator", "FoundryInvocationsEmulator"]

_PROJECT = "/api/projects/emulated"
_AGENT_PATH = re.compile(rf"{_PROJECT}/agents/([A-Za-z0-9-]{{1,63}})/endpoint/(.+)")
_ERRORS: dict[Failure, tuple[str, str]] = {
    "bad_request": ("invalid_payload", "The request is not valid."),
    "bad_credentials": ("Unauthorized", "The access token is missing, invalid or expired."),
    "forbidden": ("PermissionDenied", "The principal lacks the required data action."),
    "not_found": ("not_found", "The agent was not found."),
    "throttled": ("rate_limit_exceeded", "Too many requests."),
    "unavailable": ("service_unavailable", "The service is unavailable."),
}
_REFUSED_BY_THE_GATEWAY = (401, 403, 404, 429)


class FoundryEmulator(HttpEmulator):
    """A project whose agents, of any name, speak the Responses protocol.

    A background response stays in progress for its reply's delay.

    :param hosted: Whether the agents run in sandboxes. If not, they are prompt agents.
    """

    agent_id = "claims-agent"
    _protocol = "protocols/openai/responses"

    def __init__(self, port: int = 0, *, hosted: bool = True) -> None:
        super().__init__(port, tls=loopback_tls().context)
        self.hosted = hosted
        self.entra = _entra.Entra()
        """The authority: its ``tokens``, their ``lifetime``, and a ``reply`` to give in their place."""
        self._sandboxes_of_conversations: dict[str, str] = {}
        self.versions: dict[str, str] = {}
        """The agent's version in each sandbox that was opened on one."""
        self._runs: dict[str, tuple[float, Reply]] = {}

    @property
    def connection(self) -> dict[str, Any]:
        """A service principal, with this emulator as its authority."""
        return {
            "conn_type": "azure_ai_agents",
            "host": self.url + _PROJECT,
            "login": _entra.CLIENT_ID,
            "password": self.entra.secret,
            "extra": {"tenantId": _entra.TENANT, "authority": self.url},
        }

    def environment(self, conn_id: str) -> dict[str, str]:
        """Return the connection, and the variables that make clients trust this emulator's certificate."""
        return super().environment(conn_id) | loopback_tls().environment

    def response(self, *output: dict[str, Any], status: str = "completed", **fields: Any) -> Reply:
        """Return a response with these output items. ``fields`` are added to it."""
        blank = {"id": _new_id("resp"), "object": "response", "error": None, "incomplete_details": None}
        return Reply.json({**blank, "status": status, "output": output, **fields})

    def message(self, text: str, **fields: Any) -> dict[str, Any]:
        """Return an output item in which the agent says ``text``."""
        content = [{"type": "output_text", "text": text, "annotations": []}]
        return {"type": "message", "role": "assistant", "status": "completed", "content": content, **fields}

    def error(self, status: int, code: str, message: str) -> Reply:
        """Return an HTTP error in Foundry's form."""
        return Reply.json({"error": {"code": code, "message": message, "type": "error"}}, status=status)

    def answer(self, text: str) -> Reply:
        return self.response(self.message(text))

    def stream(self, text: str) -> Reply:
        return self.response(
            {"type": "reasoning", "summary": [{"type": "summary_text", "text": "The policy will tell."}]},
            self.message("Let me look."),
            {"type": "function_call", "call_id": "call_1", "name": "find_policy", "arguments": "{}"},
            {"type": "function_call_output", "call_id": "call_1", "output": "Policy 7 is in force."},
            self.message(text),
            usage={"input_tokens": 120, "output_tokens": 30, "total_tokens": 150},
        )

    def blocked(self) -> Reply:
        return self.error(400, "content_filter", "The prompt triggered the content management policy.")

    def crashed(self) -> Reply:
        error = {"code": "server_error", "message": "An internal server error occurred."}
        return self.response(self.message("Let me look."), status="failed", error=error)

    def failure(self, kind: Failure) -> Reply:
        return self.error(FAILURE_STATUSES[kind], *_ERRORS[kind])

    def busy(self) -> Reply:
        return self.error(400, "conversation_locked", "Another request is using this conversation.")

    def rotate_credentials(self) -> None:
        self.entra.secret, self.entra.tokens = uuid.uuid4().hex, {}

    def handle(self, request: HttpRequest) -> Reply:
        if not request.path.startswith("/api/"):
            return self.entra.handle(request, self.url)
        return _with_header(self._admit(request), "x-request-id", uuid.uuid4().hex)

    def start_run(self, invocation: Invocation) -> Reply:
        """Start a background response. To use a real agent server, override the three ``*_run`` methods."""
        reply = self.reply_to(invocation)
        if reply.status != 200:
            return reply
        run = _new_id("resp")
        self._runs[run] = (time.monotonic() + reply.delay, reply.after(0))
        self.open_sessions.add(run)
        return self.response(id=run, status="queued")

    def retrieve_run(self, run: str) -> Reply:
        """Return a background response as it stands."""
        if run not in self._runs:
            return self.error(404, "not_found", "The response was not found.")
        ends_at, reply = self._runs[run]
        if time.monotonic() < ends_at:
            return self.response(id=run, status="in_progress")
        self.open_sessions.discard(run)
        return reply

    def cancel_run(self, run: str) -> Reply:
        """Cancel a background response that is still in progress."""
        if run not in self._runs:
            return self.retrieve_run(run)
        self.open_sessions.discard(run)
        if time.monotonic() >= self._runs[run][0]:
            return self.error(400, "invalid_request_error", "Cannot cancel a response that is over.")
        self._runs[run] = (0, self.response(id=run, status="cancelled"))
        return self.retrieve_run(run)

    def _admit(self, request: HttpRequest) -> Reply:
        if not self.entra.admits(request):
            return self.failure("bad_credentials")
        if request.path.startswith(f"{_PROJECT}/openai/v1/"):
            return self._through_project(request)
        if request.query.get("api-version") != "v1":
            return self.error(400, "UnsupportedApiVersion", "The api-version must be v1.")
        if not (match := _AGENT_PATH.fullmatch(request.path)):
            return self.failure("not_found")
        if (request.method, match[2]) == ("POST", self._protocol):
            return self._invoke(match[1], request)
        if (request.method, match[2]) == ("POST", "sessions") and self.hosted:
            return self._open_sandbox(request.json())
        return self._route(request.method, [unquote(part) for part in match[2].split("/")])

    def _through_project(self, request: HttpRequest) -> Reply:
        """Serve the project's own Responses route, on which a request names its prompt agent."""
        path = [unquote(part) for part in request.path.removeprefix(f"{_PROJECT}/openai/v1/").split("/")]
        if (request.method, path) != ("POST", ["responses"]):
            return self._route(request.method, ["protocols", "openai", *path])
        agent = request.json().get("agent_reference", {}).get("name")
        return self._invoke(agent, request) if agent and not self.hosted else self.failure("not_found")

    def _open_sandbox(self, body: Any) -> Reply:
        if (sandbox := body["agent_session_id"]) in self.open_sessions:
            return self.error(409, "conflict", "The session exists.")
        self.open_sessions.add(sandbox)
        self.versions[sandbox] = body["version_indicator"]["agent_version"]
        return Reply.json(body, status=201)

    def _route(self, method: str, path: list[str]) -> Reply:
        match method, path:
            case "GET", ["protocols", "openai", "responses", run]:
                return self.retrieve_run(run)
            case "POST", ["protocols", "openai", "responses", run, "cancel"]:
                return self.release_reply or self.cancel_run(run)
            case "POST", ["protocols", "openai", "conversations"]:
                return self._open_conversation()
            case "DELETE", ["protocols", "openai", "conversations", conversation]:
                return self.release_reply or self._delete(conversation)
            case "DELETE", ["sessions", sandbox] if self.hosted:
                return self.release_reply or self._delete(sandbox)
        return self.error(404, "not_found", "The agent's endpoint does not serve this protocol or path.")

    def _open_conversation(self) -> Reply:
        conversation = _new_id("conv")
        sandbox = self._sandboxes_of_conversations[conversation] = uuid.uuid4().hex
        self.open_sessions.add(conversation)
        created = {"id": conversation, "object": "conversation"}
        return Reply.json({**created, "agent_session_id": sandbox} if self.hosted else created)

    def _delete(self, session: str) -> Reply:
        self._sandboxes_of_conversations.pop(session, None)
        self.open_sessions.discard(session)
        return Reply(status=204)

    def _invoke(self, agent: str, request: HttpRequest) -> Reply:
        try:
            body = request.json()
            prompt, conversation, sandbox = self._read(request, body)
        except (ValueError, LookupError, TypeError, AttributeError):
            return self.failure("bad_request")
        if conversation and conversation not in self._sandboxes_of_conversations:
            return self.error(404, "not_found", f"Conversation {conversation!r} was not found.")
        sandbox = sandbox or self._sandboxes_of_conversations.get(conversation or "") or uuid.uuid4().hex
        invocation = Invocation(agent, prompt, conversation or sandbox, body, request.headers)
        if not self.hosted:
            return self._start(replace(invocation, session_id=conversation))
        is_new = sandbox not in self.open_sessions
        self.open_sessions.add(sandbox)
        reply = self._start(invocation)
        if reply.status not in _REFUSED_BY_THE_GATEWAY or "x-agent-session-id" in reply.headers:
            return _with_header(reply, "x-agent-session-id", sandbox)
        if is_new:
            self.open_sessions.discard(sandbox)
        return reply

    def _read(self, request: HttpRequest, body: Any) -> tuple[str, str | None, str | None]:
        """Return the prompt, the conversation and the sandbox that a request names."""
        if body.get("background") and body.get("store") is False:
            raise ValueError
        content = body["input"] if isinstance(body["input"], str) else body["input"][-1]["content"]
        if not isinstance(content, str):
            # As on Foundry, parts of any other type are accepted and never reach the agent.
            content = "\n".join(part["text"] for part in content if part["type"] == "input_text")
        conversation = body.get("conversation")
        conversation = conversation["id"] if isinstance(conversation, dict) else conversation
        return content, conversation, body.get("agent_session_id")

    def _start(self, invocation: Invocation) -> Reply:
        return self.start_run(invocation) if invocation.body.get("background") else self.reply_to(invocation)


class FoundryInvocationsEmulator(FoundryEmulator):
    """A project whose hosted agents speak the invocations protocol, and take any JSON object."""

    agent_id = "claims-agent/invocations"
    _protocol = "protocols/invocations"

    def __init__(self, port: int = 0) -> None:
        super().__init__(port)

    def answer(self, text: str) -> Reply:
        return Reply.json({"response": text})

    def stream(self, text: str) -> Reply:
        return Reply.events(
            [
                {"type": "reasoning", "content": "The policy will tell."},
                {"type": "status", "content": "Let me look."},
                {"type": "tool_call", "name": "find_policy"},
                *(
                    {"type": "token", "content": text[start : start + 16]}
                    for start in range(0, len(text), 16)
                ),
                {"type": "done", "usage": {"input_tokens": 120, "output_tokens": 30}},
            ]
        )

    def crashed(self) -> Reply:
        return Reply.events(
            [{"type": "token", "content": "Let me look."}, {"type": "error", "message": "The model failed."}]
        )

    def _read(self, request: HttpRequest, body: Any) -> tuple[str, str | None, str | None]:
        return first_text(body), None, request.query.get("agent_session_id")

    def _start(self, invocation: Invocation) -> Reply:
        return self.reply_to(invocation)


class FoundryA2AEmulator(A2AAgent, FoundryEmulator):
    """A project whose prompt agents have A2A turned on."""

    agent_id = "claims-agent/a2a"
    _protocol = "protocols/a2a"

    def message(self, *parts: Any, **_: Any) -> Any:
        return A2AAgent.message(self, *parts)

    def _invoke(self, agent: str, request: HttpRequest) -> Reply:
        return self.serve_rpc(request)


def _new_id(prefix: str) -> str:
    return f"{prefix}_{uuid.uuid4().hex}"


def _with_header(reply: Reply, name: str, value: str) -> Reply:
    return replace(reply, headers={name: value, **reply.headers})
