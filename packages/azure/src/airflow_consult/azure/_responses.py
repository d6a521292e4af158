"""The Responses protocol, which every agent speaks: in the foreground and in the background."""

from typing import Any

from airflow_consult.azure._endpoint import SANDBOX_HEADER, AgentEndpoint, segment
from airflow_consult.azure._options import FoundryOptions, refuse_invocations_options
from airflow_consult.azure._output import is_running, read_response
from airflow_consult.contract import (
    ManagedAgentInvocationError,
    ManagedAgentResponse,
    ManagedAgentRun,
)
from airflow_consult.contract.adapter import Consultation, Exchange, new_session_id
from airflow_consult.contract.adapter.replies import dig, string

_RESPONSES = "protocols/openai/responses"
_CONVERSATIONS = "protocols/openai/conversations"
_ROLES = ("user", "assistant", "system", "developer")


def consult(endpoint: AgentEndpoint, call: Consultation[FoundryOptions]) -> ManagedAgentResponse:
    response, conversation = _create(endpoint, call)
    return call.respond(read_response(response), session_id=conversation)


def submit(
    endpoint: AgentEndpoint, call: Consultation[FoundryOptions]
) -> ManagedAgentRun | ManagedAgentResponse:
    response, conversation = _create(endpoint, call, background=True, store=True)
    if not is_running(response):
        return call.respond(read_response(response), session_id=conversation)
    ids = {"response": _id_of(response, "response"), "conversation": conversation}
    if call.request.session_id is None:
        ids |= {"own_conversation": conversation, "own_sandbox": endpoint.sandbox}
    return ManagedAgentRun({name: value for name, value in ids.items() if value})


def poll(
    endpoint: AgentEndpoint, call: Exchange[FoundryOptions], run: ManagedAgentRun
) -> ManagedAgentResponse | None:
    response = endpoint.fetch("GET", f"{_RESPONSES}/{segment(run.ids['response'])}")
    if is_running(response):
        return None
    call.run_ended = True
    return call.respond(read_response(response), session_id=run.ids.get("conversation"))


def cancel(endpoint: AgentEndpoint, run: ManagedAgentRun) -> None:
    try:
        endpoint.end("POST", f"{_RESPONSES}/{segment(run.ids['response'])}/cancel", already_over=(400, 404))
    finally:
        # Its id would have come with the answer, so nobody can continue this conversation.
        if conversation := run.ids.get("own_conversation"):
            if sandbox := run.ids.get("own_sandbox"):
                endpoint.delete_sandbox(sandbox)
            _delete_conversation(endpoint, conversation)


def release(endpoint: AgentEndpoint, run: ManagedAgentRun) -> None:
    if "own_sandbox" in run.ids and "conversation" not in run.ids:
        endpoint.delete_sandbox(run.ids["own_sandbox"])


def _create(
    endpoint: AgentEndpoint, call: Consultation[FoundryOptions], **fields: object
) -> tuple[Any, str | None]:
    """Send the request. Return the response, and the conversation that it belongs to."""
    refuse_invocations_options(call.agent, call.request.vendor_options)
    body = {"input": _input(call), **fields}
    conversation = None
    if call.is_one_off:
        # Left to Foundry, the sandbox's id would come with the reply, which a missed deadline never sees.
        body["agent_session_id"] = endpoint.sandbox = new_session_id()
        endpoint.release_sandbox_later(only_on_failure=False)
    else:
        named = call.request.session_id
        body["conversation"] = conversation = named.strip() if named else _open_conversation(endpoint, call)
    try:
        with endpoint.invoke(_RESPONSES, body) as reply:
            response = endpoint.read_json(reply)
    except ManagedAgentInvocationError as error:
        if call.request.session_id and "conversation" in str(error).lower():
            error.remedy = (
                "Foundry chooses the id: start with keep_session=True, and pass the session_id back."
            )
        raise
    # A hosted agent always names its sandbox, so a reply that names none is a prompt agent's.
    endpoint.sandbox = reply.headers.get(SANDBOX_HEADER) or _sandbox_of(response)
    return response, conversation


def _input(call: Consultation[FoundryOptions]) -> str | list[dict[str, str]]:
    if call.request.prompt is not None:
        return call.request.prompt
    # Foundry accepts parts of type "text" and then drops them. Plain strings arrive, from every role.
    items = [{"type": "message", "role": role, "content": text} for role, text in call.turns()]
    for item in items:
        if item["role"] not in _ROLES:
            raise ValueError(f"{call.ref} takes no role {item['role']!r}. Use one of {', '.join(_ROLES)}.")
    return items


def _open_conversation(endpoint: AgentEndpoint, call: Consultation[FoundryOptions]) -> str:
    created = endpoint.fetch("POST", _CONVERSATIONS, {})
    conversation = _id_of(created, "conversation")
    endpoint.sandbox = _sandbox_of(created)
    call.scope.release_later(
        "the conversation", lambda: _delete_conversation(endpoint, conversation), only_on_failure=True
    )
    endpoint.release_sandbox_later(only_on_failure=True)
    return conversation


def _delete_conversation(endpoint: AgentEndpoint, conversation: str) -> None:
    endpoint.end("DELETE", f"{_CONVERSATIONS}/{segment(conversation)}")


def _id_of(resource: Any, what: str) -> str:
    if identifier := string(dig(resource, "id")).strip():
        return identifier
    raise ManagedAgentInvocationError(f"Foundry gave the {what} no id.", remedy="Check the project endpoint.")


def _sandbox_of(resource: Any) -> str | None:
    return string(dig(resource, "agent_session_id")).strip() or None
