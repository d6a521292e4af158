"""An A2A agent on loopback: its card, and JSON-RPC in version 1.0 or 0.3."""

import itertools
import json
import ssl
import time
import uuid
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from airflow_consult.devkit.emulators._base import Failure, Invocation, Reply
from airflow_consult.devkit.emulators._http import FAILURE_STATUSES, HttpEmulator, HttpRequest

__all__ = ["A2AEmulator"]

_CARD_PATH = "/.well-known/agent-card.json"
_METHODS = {
    "1.0": ("SendMessage", "GetTask", "CancelTask"),
    "0.3": ("message/send", "tasks/get", "tasks/cancel"),
}

Part = str | dict[str, Any]


@dataclass(frozen=True)
class _Members(Reply):
    """The JSON members of a task, message or error. The braces and ids are added when it is sent."""

    kind: Literal["task", "message", "error"] = "task"
    waits_for_client: bool = False
    at_once: bool = False


class _Task(NamedTuple):
    context_id: str
    outcome: _Members
    ready_at: float


class A2AEmulator(HttpEmulator):
    """One agent, at the root of an HTTP connection that carries a bearer token.

    If the scripted reply is a task, sending a message opens it, and polling returns it once its delay has
    passed. Any other reply is the direct response to the message: a :meth:`message`, an :meth:`error`, a
    :meth:`failure`, a cut reply or one of your own.

    :param version: The version of the protocol. Requests in the other are refused.
    """

    agent_id = "/"

    def __init__(
        self, port: int = 0, *, version: Literal["1.0", "0.3"] = "1.0", tls: ssl.SSLContext | None = None
    ) -> None:
        if version not in _METHODS:
            raise ValueError(f"version must be '1.0' or '0.3'; got {version!r}.")
        super().__init__(port, tls=tls)
        self.version = version
        self.authorization = "Bearer emulator-token"
        """The header that every request must carry, the card's included."""
        self.poll_faults: list[Reply] = []
        """What the next polls get in place of their task, one each."""
        self._tasks: dict[str, _Task] = {}

    @property
    def connection(self) -> dict[str, Any]:
        """An HTTP connection, with the token as a header."""
        return {"conn_type": "http", "host": self.url, "extra": {"Authorization": self.authorization}}

    def card(self) -> dict[str, Any]:
        """Return the agent's card."""
        url = f"{self.url}/rpc"
        interfaces: dict[str, Any] = (
            {"supportedInterfaces": [{"url": url, "protocolBinding": "JSONRPC", "protocolVersion": "1.0"}]}
            if self.version == "1.0"
            else {"url": url, "preferredTransport": "JSONRPC", "protocolVersion": "0.3.0"}
        )
        return {
            "name": "Emulator",
            "description": "Answers from a script.",
            "version": "1.0.0",
            "capabilities": {"streaming": False},
            "defaultInputModes": ["text/plain"],
            "defaultOutputModes": ["text/plain", "application/json"],
            "skills": [],
            **interfaces,
        }

    def answer(self, text: str) -> Reply:
        """Return a completed task with one artifact."""
        return self.task("completed", [text])

    def stream(self, text: str) -> Reply:
        """Return a task whose answer is in chunks, among reasoning, a tool step and a closing remark."""
        thought = {"text": "I should look this up.", "metadata": {"adk_thought": True}}
        tool_step = {"data": {"name": "look_up", "args": {}}, "metadata": {"adk_type": "function_call"}}
        chunks = [text[start : start + 16] for start in range(0, len(text), 16)]
        return self.task("completed", [thought, tool_step, *chunks], says="Request is completed!")

    def blocked(self) -> Reply:
        """Return a task that asks for more detail, and stays open until it is cancelled."""
        return self.task("input-required", says="Which policy do you mean?")

    def crashed(self) -> Reply:
        """Return a task that failed after half an artifact."""
        return self.task("failed", ["The claim is"], says="The agent ran into an error.")

    def failure(self, kind: Failure) -> Reply:
        """Return a JSON-RPC error for a bad request, and an HTTP status for the rest."""
        if kind == "bad_request":
            return self.error(-32602, "Invalid parameters")
        return Reply.json({"detail": kind.replace("_", " ")}, status=FAILURE_STATUSES[kind])

    def task(
        self, state: str, *artifacts: list[Part], says: str | None = None, at_once: bool = False
    ) -> Reply:
        """Return a task that reaches ``state``, such as ``"auth-required"``.

        :param artifacts: The parts of each: text, or an object such as ``{"data": ...}``.
        :param says: The status message.
        :param at_once: Return the task in the response to the message, so that the client need not poll.
        """
        status: dict[str, Any] = {"state": self._spelled("TASK_STATE_", state)}
        if says is not None:
            status["message"] = self._message([says])
        listed = [{"artifactId": f"a{n}", "parts": self._parts(parts)} for n, parts in enumerate(artifacts)]
        members = _members({"status": status, "artifacts": listed})
        return replace(members, waits_for_client=state.endswith("-required"), at_once=at_once)

    def message(self, *parts: Part) -> Reply:
        """Return the reply of an agent that answers at once, with no task."""
        return replace(_members(self._message(list(parts))), kind="message")

    def error(self, code: int, message: str) -> Reply:
        """Return a JSON-RPC error, which comes under HTTP 200."""
        return replace(_members({"code": code, "message": message}), kind="error")

    def handle(self, request: HttpRequest) -> Reply:
        """Serve the card, and the methods that send a message, get a task and cancel one."""
        if request.headers.get("authorization") != self.authorization:
            return self.failure("bad_credentials")
        if (request.method, request.path) == ("GET", _CARD_PATH):
            return Reply.json(self.card())
        if (request.method, request.path) != ("POST", "/rpc"):
            return self.failure("not_found")
        try:
            call = request.json()
        except ValueError:
            return self._framed(None, self.error(-32700, "Invalid JSON payload"))
        if not (isinstance(call, dict) and call.get("jsonrpc") == "2.0" and "id" in call):
            return self._framed(None, self.error(-32600, "Invalid request"))
        try:
            return self._dispatch(call, request)
        except (KeyError, TypeError):
            return self._framed(call["id"], self.failure("bad_request"))

    def _dispatch(self, call: dict[str, Any], request: HttpRequest) -> Reply:
        send, get, _ = _METHODS[self.version]
        if call["method"] not in _METHODS[self.version]:
            return self._framed(call["id"], self.error(-32601, "Method not found"))
        if request.headers.get("a2a-version", "0.3") != self.version:
            return self._framed(call["id"], self.error(-32009, "Version not supported"))
        if call["method"] == send:
            return self._send(call, request)
        task_id = call["params"]["id"]
        if task_id not in self._tasks:
            return self._framed(call["id"], self.error(-32001, "Task not found"))
        reply = self._get(task_id) if call["method"] == get else self._cancel(task_id)
        return self._framed(call["id"], reply, id=task_id, contextId=self._tasks[task_id].context_id)

    def _send(self, call: dict[str, Any], request: HttpRequest) -> Reply:
        message, configuration = call["params"]["message"], call["params"].get("configuration", {})
        texts = [part["text"] for part in message["parts"]]
        if not (texts and message["messageId"] and message["role"] == self._spelled("ROLE_", "user")):
            return self._framed(call["id"], self.failure("bad_request"))
        context_id = message.get("contextId") or str(uuid.uuid4())
        reply = self.reply_to(Invocation(self.agent_id, "".join(texts), context_id, call, request.headers))
        ids = {"contextId": context_id}
        if isinstance(reply, _Members) and reply.kind == "task" and reply.ending != "cut":
            ids["id"] = task_id = str(uuid.uuid4())
            self._tasks[task_id] = _Task(context_id, reply.after(0), time.monotonic() + reply.delay)
            may_return = configuration.get("returnImmediately") or configuration.get("blocking") is False
            if may_return and not reply.at_once:
                self.open_sessions.add(task_id)
                reply = self.task("submitted")
            elif reply.waits_for_client:
                self.open_sessions.add(task_id)
        return self._framed(call["id"], reply, named=self.version == "1.0", **ids)

    def _get(self, task_id: str) -> Reply:
        with self._lock:
            if self.poll_faults:
                return self.poll_faults.pop(0)
        task = self._tasks[task_id]
        if time.monotonic() < task.ready_at:
            return self.task("working", says="Looking into it.")
        if not task.outcome.waits_for_client:
            self.open_sessions.discard(task_id)
        return task.outcome

    def _cancel(self, task_id: str) -> Reply:
        if self.release_reply:
            return self.release_reply
        self.open_sessions.discard(task_id)
        task = self._tasks[task_id]
        if time.monotonic() >= task.ready_at and not task.outcome.waits_for_client:
            return self.error(-32002, "Task cannot be canceled")
        canceled = _members({"status": {"state": self._spelled("TASK_STATE_", "canceled")}})
        self._tasks[task_id] = _Task(task.context_id, canceled, 0)
        return canceled

    def _framed(self, call_id: Any, reply: Reply, *, named: bool = False, **ids: str) -> Reply:
        """Put a task, message or error in its JSON-RPC response, keeping the faults that it was given."""
        if not isinstance(reply, _Members):
            return reply
        head, tail = f'{{"jsonrpc": "2.0", "id": {json.dumps(call_id)}, ', "}}"
        if reply.kind == "error":
            head += '"error": {'
        else:
            if self.version == "0.3" and reply.kind == "task":
                ids["kind"] = "task"
            head += '"result": ' + (f'{{"{reply.kind}": ' if named else "") + f"{json.dumps(ids)[:-1]}, "
            tail += "}" * named
        ending = [tail.encode()] if reply.ending == "complete" else []
        return replace(reply, chunks=itertools.chain([head.encode()], reply.chunks, ending))

    def _message(self, parts: list[Part]) -> dict[str, Any]:
        kind = {"kind": "message"} if self.version == "0.3" else {}
        role = self._spelled("ROLE_", "agent")
        return {**kind, "messageId": str(uuid.uuid4()), "role": role, "parts": self._parts(parts)}

    def _parts(self, parts: list[Part]) -> list[dict[str, Any]]:
        objects = [{"text": part} if isinstance(part, str) else part for part in parts]
        if self.version == "1.0":
            return objects
        return [{"kind": next(iter(part)), **part} for part in objects]

    def _spelled(self, prefix: str, name: str) -> str:
        return prefix + name.upper().replace("-", "_") if self.version == "1.0" else name


def _members(value: dict[str, Any]) -> _Members:
    return _Members([json.dumps(value, ensure_ascii=False).encode()[1:-1]])
