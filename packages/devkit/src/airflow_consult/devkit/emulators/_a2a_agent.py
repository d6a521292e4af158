"""An A2A agent, for the emulator of any platform that hosts one: both versions, in both bindings."""

import itertools
import json
import re
import time
import uuid
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from airflow_consult.devkit.emulators._base import Invocation, Reply
from airflow_consult.devkit.emulators._http import HttpEmulator, HttpRequest

Version = Literal["1.0", "0.3"]
Part = str | dict[str, Any]

_METHODS = {
    "1.0": ("SendMessage", "GetTask", "CancelTask"),
    "0.3": ("message/send", "tasks/get", "tasks/cancel"),
}
_ROUTE = re.compile(r"(?P<old>/v1)?/(?:message:send|tasks/(?P<task>[^/:]+)(?P<cancel>:cancel)?)")
_STATUSES = {-32001: 404, -32603: 500}


@dataclass(frozen=True)
class _Members(Reply):
    """The JSON members of a task, message or error. The braces and ids are added when it is sent."""

    kind: Literal["task", "message", "error"] = "task"
    waits_for_client: bool = False
    at_once: bool = False
    code: int = 0


class _Task(NamedTuple):
    context_id: str
    outcome: _Members
    ready_at: float
    machine: str | None


class A2AAgent(HttpEmulator):
    """Put it before a platform's emulator among the bases, and pass it the requests that reach the agent.

    If the scripted reply is a task, sending a message opens it, and polling returns it once its delay has
    passed. Any other reply is the direct response to the message: a :meth:`message`, an :meth:`rpc_error`,
    a failure, a cut reply or one of your own.
    """

    version: Version = "1.0"
    binding: Literal["JSONRPC", "HTTP+JSON"] = "JSONRPC"

    def __init__(self, *args: Any, version: Version | None = None, **settings: Any) -> None:
        if version not in (None, *_METHODS):
            raise ValueError(f"version must be '1.0' or '0.3'; got {version!r}.")
        super().__init__(*args, **settings)
        self.version = version or self.version
        self.poll_faults: list[Reply] = []
        """What the next polls get in place of their task, one each."""
        self._tasks: dict[str, _Task] = {}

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

    def rpc_error(self, code: int, message: str) -> Reply:
        """Return one of the protocol's errors. In JSON-RPC it comes under HTTP 200."""
        return replace(_members({"code": code, "message": message}), kind="error", code=code)

    def serve_rpc(self, request: HttpRequest, machine: str | None = None) -> Reply:
        """Serve JSON-RPC. A task is known only on the ``machine`` that opened it."""
        try:
            call = request.json()
        except ValueError:
            return self._framed(None, self.rpc_error(-32700, "Invalid JSON payload"))
        if not (isinstance(call, dict) and call.get("jsonrpc") == "2.0" and "id" in call):
            return self._framed(None, self.rpc_error(-32600, "Invalid request"))
        if call.get("method") not in _METHODS[self.version]:
            return self._framed(call["id"], self.rpc_error(-32601, "Method not found"))
        return self._serve_method(call, request, machine)

    def serve_http_json(self, request: HttpRequest, path: str) -> Reply:
        """Serve HTTP+JSON. ``path`` is what follows the interface's address."""
        route = _ROUTE.fullmatch(path)
        if not route or bool(route["old"]) != (self.version == "0.3"):
            return Reply.json({"detail": "Not Found"}, status=404)
        send, get, cancel = _METHODS[self.version]
        method = cancel if route["cancel"] else get if route["task"] else send
        if (request.method == "GET") != (method == get):
            return Reply.json({"detail": "Method Not Allowed"}, status=405)
        params = request.json() if method == send else {"id": route["task"]}
        return self._serve_method({"id": None, "method": method, "params": params}, request, None)

    def stop_machine(self, machine: str) -> None:
        """Forget the tasks that a machine holds."""
        for task_id, task in list(self._tasks.items()):
            if task.machine == machine:
                self._tasks.pop(task_id, None)
                self.open_sessions.discard(task_id)

    def _serve_method(self, call: dict[str, Any], request: HttpRequest, machine: str | None) -> Reply:
        send, get, _ = _METHODS[self.version]
        if request.headers.get("a2a-version", "0.3") != self.version:
            return self._framed(call["id"], self.rpc_error(-32009, "Version not supported"))
        try:
            if call["method"] == send:
                return self._send(call, request, machine)
            task = self._tasks.get(task_id := call["params"]["id"])
        except (KeyError, TypeError):
            return self._framed(call["id"], self.rpc_error(-32602, "Invalid parameters"))
        if task is None or task.machine != machine:
            return self._framed(call["id"], self.rpc_error(-32001, "Task not found"))
        reply = self._get_task(task_id, task) if call["method"] == get else self._cancel_task(task_id, task)
        return self._framed(call["id"], reply, id=task_id, contextId=task.context_id)

    def _send(self, call: dict[str, Any], request: HttpRequest, machine: str | None) -> Reply:
        message, configuration = call["params"]["message"], call["params"].get("configuration", {})
        texts = [part["text"] for part in message[self._parts_key]]
        if not (texts and message["messageId"] and message["role"] == self._spelled("ROLE_", "user")):
            raise KeyError
        context_id = message.get("contextId") or str(uuid.uuid4())
        reply = self.reply_to(Invocation(self.agent_id, "".join(texts), context_id, call, request.headers))
        ids = {"contextId": context_id}
        if isinstance(reply, _Members) and reply.kind == "task" and reply.ending != "cut":
            ids["id"] = task_id = str(uuid.uuid4())
            self._tasks[task_id] = _Task(context_id, reply.after(0), time.monotonic() + reply.delay, machine)
            may_return = configuration.get("returnImmediately") or configuration.get("blocking") is False
            if may_return and not reply.at_once:
                self.open_sessions.add(task_id)
                reply = self.task("submitted")
            elif reply.waits_for_client:
                self.open_sessions.add(task_id)
        return self._framed(call["id"], reply, named=not self._has_kinds, **ids)

    def _get_task(self, task_id: str, task: _Task) -> Reply:
        with self._lock:
            if self.poll_faults:
                return self.poll_faults.pop(0)
        if time.monotonic() < task.ready_at:
            return self.task("working", says="Looking into it.")
        if not task.outcome.waits_for_client:
            self.open_sessions.discard(task_id)
        return task.outcome

    def _cancel_task(self, task_id: str, task: _Task) -> Reply:
        if self.release_reply:
            return self.release_reply
        self.open_sessions.discard(task_id)
        if time.monotonic() >= task.ready_at and not task.outcome.waits_for_client:
            return self.rpc_error(-32002, "Task cannot be canceled")
        canceled = _members({"status": {"state": self._spelled("TASK_STATE_", "canceled")}})
        self._tasks[task_id] = task._replace(outcome=canceled, ready_at=0)
        return canceled

    def _framed(self, call_id: Any, reply: Reply, *, named: bool = False, **ids: str) -> Reply:
        """Put a task, message or error in its response, keeping the faults that it was given."""
        if not isinstance(reply, _Members):
            return reply
        is_rpc = self.binding == "JSONRPC"
        head = f'{{"jsonrpc": "2.0", "id": {json.dumps(call_id)}, ' if is_rpc else ""
        if reply.kind == "error":
            head, tail = (head or "{") + '"error": {', "}}"
            reply = reply if is_rpc else replace(reply, status=_STATUSES.get(reply.code, 400))
        else:
            if self._has_kinds and reply.kind == "task":
                ids["kind"] = "task"
            head += '"result": ' * is_rpc + f'{{"{reply.kind}": ' * named + f"{json.dumps(ids)[:-1]}, "
            tail = "}" * (1 + is_rpc + named)
        ending = [tail.encode()] if reply.ending == "complete" else []
        return replace(reply, chunks=itertools.chain([head.encode()], reply.chunks, ending))

    @property
    def _has_kinds(self) -> bool:
        """Only this form is not protobuf's JSON."""
        return (self.version, self.binding) == ("0.3", "JSONRPC")

    @property
    def _parts_key(self) -> str:
        return "content" if (self.version, self.binding) == ("0.3", "HTTP+JSON") else "parts"

    def _message(self, parts: list[Part]) -> dict[str, Any]:
        kind = {"kind": "message"} if self._has_kinds else {}
        role = self._spelled("ROLE_", "agent")
        return {**kind, "messageId": str(uuid.uuid4()), "role": role, self._parts_key: self._parts(parts)}

    def _parts(self, parts: list[Part]) -> list[dict[str, Any]]:
        objects = [{"text": part} if isinstance(part, str) else part for part in parts]
        return [{"kind": next(iter(part)), **part} for part in objects] if self._has_kinds else objects

    def _spelled(self, prefix: str, name: str) -> str:
        return name if self._has_kinds else prefix + name.upper().replace("-", "_")


def _members(value: dict[str, Any]) -> _Members:
    return _Members([json.dumps(value, ensure_ascii=False).encode()[1:-1]])
