"""One consultation on AgentCore: its session, its request and its reply."""

import contextlib
import json
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from airflow_consult.amazon._binding import AgentArn, AgentCoreOptions, check_kind
from airflow_consult.amazon._client import Client
from airflow_consult.contract import ManagedAgentResponse
from airflow_consult.contract.adapter import (
    AGENTCORE_SESSION_ID,
    Consultation,
    Exchange,
    fitted_session_id,
    new_session_id,
    payload_of,
)
from airflow_consult.contract.adapter.a2a import Binding, JsonRpc, RemoteAgent
from airflow_consult.contract.adapter.replies import (
    Answer,
    bounded,
    parse_json,
    read_body,
    read_frames,
    read_reply,
)

_HARNESS_ROLES = ("user", "assistant")
_CHUNK_BYTES = 64 * 1024


class Agent:
    """A runtime or a harness, for the length of one call.

    :param find_client: Gives the hook's client, which is another once its credentials have been refused.
    """

    def __init__(
        self, arn: AgentArn, find_client: Callable[[], Client], call: Exchange[AgentCoreOptions]
    ) -> None:
        check_kind(arn, vars(call.options))
        self._arn, self._find_client, self.call = arn, find_client, call
        find_client()  # A fault in the connection is found before anything counts as sent.

    def consult(self, call: Consultation[AgentCoreOptions]) -> ManagedAgentResponse:
        session_id = call.request.session_id or new_session_id()
        call.release_session("the session", lambda: self.stop(session_id), if_sent=True)
        ask = self._ask_harness if self._arn.kind == "harness" else self._ask_runtime
        return call.respond(ask(call, session_id), session_id=None if call.is_one_off else session_id)

    @contextlib.contextmanager
    def invoking(
        self, session_id: str, body: Any, headers: Mapping[str, str], *, starts_run: bool = False
    ) -> Iterator[tuple[str | None, Iterator[bytes]]]:
        """Invoke the runtime, and give the content type and the chunks of its reply."""
        payload, arguments = json.dumps(body).encode(), self._arguments(session_id, headers)
        accept = "application/json, text/event-stream"
        with self._find_client().lent() as client:
            with self.call.sending() if starts_run else contextlib.nullcontext():
                reply = client.invoke_agent_runtime(
                    agentRuntimeArn=self._arn.resource,
                    payload=payload,
                    contentType="application/json",
                    accept=accept,
                    **arguments,
                )
            self.call.trace_ref = self.call.trace_ref or reply["ResponseMetadata"].get("RequestId")
            with contextlib.closing(reply["response"]) as stream:
                yield reply.get("contentType"), stream.iter_chunks(_CHUNK_BYTES)

    def stop(self, session_id: str) -> None:
        with (
            self._find_client().lent() as client,
            contextlib.suppress(client.exceptions.ResourceNotFoundException),  # It has ended already.
        ):
            client.stop_runtime_session(agentRuntimeArn=self._arn.resource, **self._address(session_id))

    def _ask_runtime(self, call: Consultation[AgentCoreOptions], session_id: str) -> Answer:
        # Most agents read only the prompt, so it holds the whole conversation too.
        body = payload_of(call, fitted_session_id(session_id, AGENTCORE_SESSION_ID), history=True)
        max_bytes = call.options.max_response_bytes
        with self.invoking(session_id, body, {}, starts_run=True) as (content_type, chunks):
            return read_reply(chunks, content_type=content_type, max_bytes=max_bytes, **call.options.reading)

    def _ask_harness(self, call: Consultation[AgentCoreOptions], session_id: str) -> Answer:
        messages = [{"role": role, "content": [{"text": text}]} for role, text in call.turns(_HARNESS_ROLES)]
        arguments = self._arguments(session_id, {})
        # A harness remembers by actor, and without one all callers would share what it learns.
        actor = call.options.actor_id or arguments["runtimeSessionId"]
        with self._find_client().lent() as client:
            with call.sending():
                reply = client.invoke_harness(
                    harnessArn=self._arn.resource, messages=messages, actorId=actor, **arguments
                )
            call.trace_ref = reply["ResponseMetadata"].get("RequestId")
            with contextlib.closing(reply["stream"]) as events:
                frames = bounded(events, call.options.max_response_bytes, lambda event: len(repr(event)))
                return read_frames(frames, **call.options.reading)

    def _address(self, session_id: str) -> dict[str, str]:
        return {
            "runtimeSessionId": fitted_session_id(session_id, AGENTCORE_SESSION_ID),
            **self._arn.qualifier,
        }

    def _arguments(self, session_id: str, headers: Mapping[str, str]) -> dict[str, Any]:
        options = self.call.options
        tracing = {
            name: value for name in ("traceId", "traceParent", "traceState") if (value := vars(options)[name])
        }
        return {**self._address(session_id), **tracing, "headers": {**options.headers, **headers}}


class A2ARuntime(RemoteAgent):
    """A runtime that speaks A2A. Its card is not read, as that needs a permission of its own."""

    has_machines = True

    def __init__(self, runtime: Agent, versions: list[str]) -> None:
        super().__init__(runtime.call, versions)
        self._runtime = runtime

    def binding(self, version: str) -> Binding:
        return JsonRpc(self._post, self.call, version)

    def stop_machine(self) -> None:
        self._runtime.stop(self.session)

    def _post(self, body: Any, headers: Mapping[str, str]) -> Any:
        with self._runtime.invoking(self.session, body, headers) as (_, chunks):
            return parse_json(read_body(chunks, max_bytes=self.call.options.max_response_bytes))
