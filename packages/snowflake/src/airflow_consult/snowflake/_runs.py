"""Starting a run, in the foreground or the background, and following it to its answer or its end."""

import contextlib
import functools
import re
from dataclasses import dataclass
from typing import Any, Literal

import httpx2

from airflow_consult.contract import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentResponse,
    ManagedAgentRun,
)
from airflow_consult.contract.adapter import Consultation
from airflow_consult.contract.adapter.replies import dig, string
from airflow_consult.snowflake._api import EVENTS, JSON, Api
from airflow_consult.snowflake._name import parse_name
from airflow_consult.snowflake._options import CortexCall, CortexOptions
from airflow_consult.snowflake._reply import answer_in, is_running, run_failure
from airflow_consult.snowflake._stream import receive
from airflow_consult.snowflake._threads import Threads, whole_number

_RUNS = "/api/v2/cortex/agent/runs"
_RUN_ID = re.compile(r"[\w-]{1,128}", re.ASCII)


@dataclass
class _Turn:
    """What is known so far about one run.

    :param ownership: The thread is the caller's, ours to hand over with the answer, or ours to delete.
    """

    thread: int | None
    ownership: Literal["named", "kept", "one_off"]
    run_id: str | None = None
    is_over: bool = False

    @property
    def session_id(self) -> str | None:
        return None if self.ownership == "one_off" else str(self.thread)

    def learn(self, metadata: Any) -> None:
        """Take the run's id from metadata that gives it, or the user's message that it is made from."""
        question = "message_id" if dig(metadata, "role") == "user" else "user_message_id"
        if _RUN_ID.fullmatch(run_id := string(dig(metadata, "run_id"))):
            self.run_id = run_id
        elif self.thread is not None and (message := whole_number(dig(metadata, question))):
            self.run_id = f"{self.thread}-{message}"


class Runs:
    """The runs of one account's agents."""

    def __init__(self, api: Api) -> None:
        self._api, self._threads = api, Threads(api)

    def consult(self, call: Consultation[CortexOptions]) -> ManagedAgentResponse:
        """Run the agent and read its answer as it streams."""
        turn, reply = self._start(call, background=False)
        return _response(call, reply, turn.session_id)

    def submit(self, call: Consultation[CortexOptions]) -> ManagedAgentRun | ManagedAgentResponse:
        """Start a run that outlives its request."""
        turn, reply = self._start(call, background=True)
        if turn.is_over:
            return _response(call, reply, turn.session_id)
        if not _message_ids(turn.run_id):
            raise ManagedAgentInvocationError(
                "The background run came with no id to follow it by.", remedy="Consult it without deferring."
            )
        return ManagedAgentRun({"run_id": str(turn.run_id), "thread": turn.ownership})

    def poll(self, call: CortexCall, run: ManagedAgentRun) -> ManagedAgentResponse | None:
        """Return the answer, once the thread holds it."""
        thread, question = _located(run)
        message = self._threads.reply_to(call, thread, question)
        if message is None or is_running(reply := message.as_reply()):
            return None
        if "metadata" not in reply and not run_failure(reply):
            reply = self._replayed(call, f"{thread}-{question}") or reply
        call.run_ended = True
        call.trace_ref = string(message.stored.get("request_id")) or run.ids["run_id"]
        return _response(call, reply, None if run.ids["thread"] == "one_off" else str(thread))

    def cancel(self, call: CortexCall, run: ManagedAgentRun) -> None:
        """Stop a run, and delete a thread whose id will now never be handed over."""
        thread, question = _located(run)
        try:
            self._cancel(call, f"{thread}-{question}")
        finally:
            if run.ids["thread"] == "kept":
                self._threads.delete(call, thread)

    def release(self, call: CortexCall, run: ManagedAgentRun) -> None:
        """Delete a thread that was opened for this run alone."""
        if run.ids["thread"] == "one_off":
            self._threads.delete(call, _located(run)[0])

    def _start(self, call: Consultation[CortexOptions], *, background: bool) -> tuple[_Turn, dict[str, Any]]:
        """Send the request and return the reply, having arranged to stop the run if the call fails."""
        in_thread = background or not call.is_one_off
        body: dict[str, Any] = {"messages": _messages(call, in_thread), "stream": not background}
        if background:
            body["background"] = True
        if call.options.tool_choice:
            body["tool_choice"] = call.options.tool_choice
        turn = _Turn(None, "one_off")
        if in_thread:
            turn, parent = self._turn_in_thread(call)
            body |= {"thread_id": turn.thread, "parent_message_id": parent}
        stop_run = functools.partial(self._abandon, call, turn)
        path, accept = f"{parse_name(call.agent).path}:run", JSON if background else EVENTS
        with self._api.open(call, "POST", path, body, accept=accept, stop_run=stop_run) as response:
            reply = receive(response, call.options.max_response_bytes, turn.learn)
        turn.is_over = not is_running(reply)
        return turn, reply

    def _turn_in_thread(self, call: Consultation[CortexOptions]) -> tuple[_Turn, int]:
        """Return a turn in the caller's thread or a new one, and the message that it follows."""
        if (session_id := call.request.session_id) is None:
            thread = self._threads.create(call)
            call.scope.release_later(
                "the thread", lambda: self._threads.delete(call, thread), only_on_failure=not call.is_one_off
            )
            return _Turn(thread, "one_off" if call.is_one_off else "kept"), 0
        if (named := whole_number(session_id)) is None:
            raise ValueError(
                f"session_id={session_id!r} is not a Cortex thread; Snowflake numbers those itself. "
                "Start the conversation with keep_session=True, and pass on its response's session_id."
            )
        return _Turn(named, "named"), self._threads.last_answer(call, named)

    def _abandon(self, call: CortexCall, turn: _Turn) -> None:
        """Stop a run that nobody waits for, as it would go on and be billed."""
        if turn.is_over or not call.may_have_run:
            return
        # In the caller's thread, the newest message may be somebody else's.
        if turn.run_id is None and turn.thread is not None and turn.ownership != "named":
            newest = next(self._threads.messages(call, turn.thread), None)
            turn.learn(newest and newest.stored)
        if turn.run_id:
            self._cancel(call, turn.run_id)

    def _cancel(self, call: CortexCall, run_id: str) -> None:
        self._api.end(call, "POST", f"{_RUNS}/{run_id}/cancel")

    def _replayed(self, call: CortexCall, run_id: str) -> dict[str, Any] | None:
        """Return the reply with the usage and warnings that a thread may lack. It is kept five minutes."""
        with (
            contextlib.suppress(httpx2.HTTPError, ManagedAgentError),
            self._api.open(call, "GET", f"{_RUNS}/{run_id}", accept=EVENTS) as response,
        ):
            reply = receive(response, call.options.max_response_bytes)
            if "content" in reply and not is_running(reply):
                return reply
        return None


def _messages(call: Consultation[CortexOptions], in_thread: bool) -> list[dict[str, Any]]:
    turns = call.turns()
    # Cortex knows two roles, and a thread takes one message at a time.
    if {role for role, _ in turns} - {"user", "assistant"} or (in_thread and len(turns) > 1):
        turns = [("user", call.transcript())]
    return [{"role": role, "content": [{"type": "text", "text": text}]} for role, text in turns]


def _message_ids(run_id: str | None) -> tuple[int, int] | None:
    thread, _, question = (whole_number(part) for part in (run_id or "").partition("-"))
    return None if thread is None or question is None else (thread, question)


def _located(run: ManagedAgentRun) -> tuple[int, int]:
    """Return the run's thread, and the user's message in it."""
    ids = _message_ids(run.ids.get("run_id"))
    if ids is None or "thread" not in run.ids:
        raise ValueError(f"{run} is not a Cortex run. Pass what this agent's submit returned.")
    return ids


def _response(call: CortexCall, reply: dict[str, Any], session_id: str | None) -> ManagedAgentResponse:
    call.trace_ref = call.trace_ref or string(dig(reply, "error", "request_id")) or None
    return call.respond(answer_in(reply, call.ref, call.options.max_table_rows), session_id=session_id)
