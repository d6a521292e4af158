"""The three JSON-RPC methods of a consultation: send, get and cancel."""

import uuid
from typing import Any

from airflow_consult.a2a._card import Interface
from airflow_consult.a2a._errors import NOT_DISPATCHED, NOTHING_TO_CANCEL, malformed, rpc_error
from airflow_consult.a2a._results import read_message, read_task
from airflow_consult.a2a._server import Server
from airflow_consult.contract import ManagedAgentResponse, ManagedAgentRun
from airflow_consult.contract.adapter import Consultation
from airflow_consult.contract.adapter.replies import dig, string

# The history is never read, and would bring the prompt back with every poll.
_NO_HISTORY = {"historyLength": 0}


class RemoteAgent:
    def __init__(self, server: Server, interface: Interface) -> None:
        self._server, self._call = server, server.call
        self._url, self._dialect = str(interface.url), interface.dialect
        self._tenant = {"tenant": interface.tenant} if interface.tenant else {}

    def submit(self, call: Consultation[Any]) -> ManagedAgentRun | ManagedAgentResponse:
        """Send the request once, and return its task or else its answer."""
        session_id = call.request.session_id
        params = {
            "message": {
                **self._dialect.message,
                "messageId": str(uuid.uuid4()),
                "parts": [{**self._dialect.text_part, "text": call.transcript()}],
                **({"contextId": session_id} if session_id else {}),
            },
            "configuration": {**self._dialect.without_waiting, **_NO_HISTORY},
        }
        with call.sending():
            result = self._rpc(self._dialect.send, params)
        # 1.0 wraps the task or message, and 0.3 does not.
        sent = dig(result, "task") or dig(result, "message") or result
        session_id = _id(sent, "contextId") or session_id
        if dig(sent, "parts") is not None:
            call.trace_ref = _id(sent, "taskId") or _id(sent, "messageId")
            return call.respond(read_message(sent), session_id=session_id)
        if not (task_id := _id(sent, "id")):
            raise malformed("a message or a task with an id")
        call.trace_ref = task_id
        run = ManagedAgentRun({"task": task_id, **({"context": session_id} if session_id else {})})
        # A task that waits for input stays open, and nobody else will get its id.
        call.release_later("the task", lambda: self.cancel(run), only_on_failure=True)
        answer = read_task(sent, call)
        return run if answer is None else call.respond(answer, session_id=session_id)

    def poll(self, run: ManagedAgentRun) -> ManagedAgentResponse | None:
        """Return the task's answer, or ``None`` while it is being worked on."""
        self._call.trace_ref = run.ids["task"]
        result = self._rpc(self._dialect.get, {"id": run.ids["task"], **_NO_HISTORY})
        task = dig(result, "task") or result
        answer = read_task(task, self._call)
        session_id = _id(task, "contextId") or run.ids.get("context")
        return self._call.respond(answer, session_id=session_id) if answer else None

    def cancel(self, run: ManagedAgentRun) -> None:
        """Cancel the task, unless it is known to be over."""
        if not self._call.run_ended:
            self._rpc(self._dialect.cancel, {"id": run.ids["task"]}, harmless=NOTHING_TO_CANCEL)

    def release(self, run: ManagedAgentRun) -> None:
        """A task that is over holds nothing."""

    def _rpc(self, method: str, params: dict[str, Any], *, harmless: tuple[int, ...] = ()) -> Any:
        body = {"jsonrpc": "2.0", "id": 1, "method": method, "params": self._tenant | params}
        with self._server.open("POST", self._url, body, headers=self._dialect.headers) as response:
            reply = self._server.read_json(response)
            error = dig(reply, "error")
            if error is None or dig(error, "code") in harmless:
                return dig(reply, "result")
            if dig(error, "code") in NOT_DISPATCHED:
                self._call.turned_away()
            raise rpc_error(method, error)


def _id(value: Any, key: str) -> str | None:
    found = string(dig(value, key))
    return found if found.strip() else None
