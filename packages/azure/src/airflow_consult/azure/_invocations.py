"""The invocations protocol, in which a hosted agent's own code defines both bodies."""

import re

import httpx2

from airflow_consult.azure._endpoint import AgentEndpoint
from airflow_consult.azure._options import FoundryOptions
from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentResponse
from airflow_consult.contract.adapter import Consultation, fitted_session_id, new_session_id
from airflow_consult.contract.adapter.replies import read_reply

# Microsoft's server silently replaces an id that it dislikes, which would lose the conversation.
_SESSION_ID = re.compile(r"[A-Za-z0-9_-]{8,128}")


def consult(endpoint: AgentEndpoint, call: Consultation[FoundryOptions]) -> ManagedAgentResponse:
    body = {call.options.input_key: call.transcript()}
    if session_id := call.request.session_id:
        sandbox = fitted_session_id(session_id, _SESSION_ID)
    else:
        endpoint.sandbox = sandbox = new_session_id()
        endpoint.release_sandbox_later(only_on_failure=call.options.keep_session)
    with endpoint.invoke("protocols/invocations", body, query=f"&agent_session_id={sandbox}") as reply:
        if reply.status_code == httpx2.codes.ACCEPTED:
            raise ManagedAgentInvocationError(
                "The agent accepted the request for later (202), and has not answered.",
                remedy="Have it answer in its reply, or serve the Responses protocol.",
            )
        answer = read_reply(
            reply.iter_bytes(),
            content_type=reply.headers.get("Content-Type"),
            max_bytes=call.options.max_response_bytes,
            text_key=call.options.text_key,
        )
    return call.respond(answer, session_id=None if call.is_one_off else session_id or endpoint.sandbox)
