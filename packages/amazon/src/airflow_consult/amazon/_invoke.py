"""One consultation on AgentCore: its session, its request and its reply."""

import contextlib
import json
import re
from typing import Any

from airflow_consult.amazon._binding import AgentArn, AgentCoreOptions
from airflow_consult.contract import ManagedAgentResponse
from airflow_consult.contract.adapter import Consultation, fitted_session_id, new_session_id
from airflow_consult.contract.adapter.replies import Answer, bounded, read_frames, read_reply

_SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{32,99}")
_HARNESS_ROLES = ("user", "assistant")
_CHUNK_BYTES = 64 * 1024


def invoke(client: Any, arn: AgentArn, call: Consultation[AgentCoreOptions]) -> ManagedAgentResponse:
    session_id = call.request.session_id or new_session_id()
    platform_session_id = fitted_session_id(session_id, _SESSION_ID)
    call.release_session("the session", lambda: _stop(client, arn, session_id), if_sent=True)
    tracing = {name: getattr(call.options, name) for name in ("traceId", "traceParent", "traceState")}
    ids = {
        "runtimeSessionId": platform_session_id,
        **arn.qualifier,
        **{name: value for name, value in tracing.items() if value},
    }
    ask = _ask_harness if arn.kind == "harness" else _ask_runtime
    return call.respond(ask(client, arn, call, **ids), session_id=None if call.is_one_off else session_id)


def _ask_runtime(client: Any, arn: AgentArn, call: Consultation[AgentCoreOptions], **ids: str) -> Answer:
    payload = json.dumps(_payload(call)).encode()
    with call.sending():
        reply = client.invoke_agent_runtime(
            agentRuntimeArn=arn.resource,
            payload=payload,
            contentType="application/json",
            accept="application/json, text/event-stream",
            **ids,
        )
    call.trace_ref = reply["ResponseMetadata"].get("RequestId")
    with contextlib.closing(reply["response"]) as body:
        return read_reply(
            body.iter_chunks(_CHUNK_BYTES),
            content_type=reply.get("contentType"),
            max_bytes=call.options.max_response_bytes,
            text_key=call.options.text_key,
        )


def _payload(call: Consultation[AgentCoreOptions]) -> dict[str, Any]:
    if call.request.messages is None:
        return {call.options.input_key: call.request.prompt}
    # Most agents read only the prompt, and would answer a question of their own without one.
    return {call.options.input_key: call.transcript(), "messages": list(call.request.messages)}


def _ask_harness(client: Any, arn: AgentArn, call: Consultation[AgentCoreOptions], **ids: str) -> Answer:
    messages = [{"role": role, "content": [{"text": text}]} for role, text in call.turns(_HARNESS_ROLES)]
    with call.sending():
        reply = client.invoke_harness(harnessArn=arn.resource, messages=messages, **ids)
    call.trace_ref = reply["ResponseMetadata"].get("RequestId")
    with contextlib.closing(reply["stream"]) as events:
        frames = bounded(events, call.options.max_response_bytes, lambda event: len(repr(event)))
        return read_frames(frames, text_key=call.options.text_key)


def _stop(client: Any, arn: AgentArn, session_id: str) -> None:
    with contextlib.suppress(client.exceptions.ResourceNotFoundException):  # It has ended already.
        client.stop_runtime_session(
            agentRuntimeArn=arn.resource, runtimeSessionId=session_id, **arn.qualifier
        )
