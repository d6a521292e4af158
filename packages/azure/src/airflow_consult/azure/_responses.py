"""The Responses protocol, which every agent speaks: in the foreground and in the background."""

from typing import Any

from airflow_consult.azure._binding import FoundryOptions
from airflow_consult.azure._endpoint import SANDBOX_HEADER, AgentEndpoint, failure_of
from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentResponse, ManagedAgentRun
from airflow_consult.contract.adapter import Consultation, new_session_id, path_segment
from airflow_consult.contract.adapter.replies import Answer, dig, read_openai_response, string

_RESPONSES = "protocols/openai/responses"
_CONVERSATIONS = "protocols/openai/conversations"
_ROLES = ("user", "assistant", "system", "developer")
_RUNNING = ("queued", "in_progress")


class Responses(AgentEndpoint):
    _through_project = False

    def url(self, path: str) -> str:
        if self._through_project:
            return f"{self.project.endpoint}/openai/v1/{path.removeprefix('protocols/openai/')}"
        return super().url(path)

    def consult(self, call: Consultation[FoundryOptions]) -> ManagedAgentResponse:
        response, conversation = self._create(call)
        return call.respond(_answer_in(response), session_id=conversation)

    def submit(self, call: Consultation[FoundryOptions]) -> ManagedAgentRun | ManagedAgentResponse:
        response, conversation = self._create(call, background=True, store=True)
        if dig(response, "status") not in _RUNNING:
            return call.respond(_answer_in(response), session_id=conversation)
        ids = {"response": _id_of(response, "response"), "conversation": conversation}
        ids |= {"version": call.options.version, "route": "project" if self._through_project else None}
        if call.ownership != "named":
            ids |= {"own_conversation": conversation, "own_sandbox": self.sandbox}
        return ManagedAgentRun({name: value for name, value in ids.items() if value})

    def poll(self, run: ManagedAgentRun) -> ManagedAgentResponse | None:
        response = self.fetch("GET", self._path_of(run))
        if dig(response, "status") in _RUNNING:
            return None
        self.call.run_ended = True
        _check_version(response, run.ids.get("version"))
        return self.call.respond(_answer_in(response), session_id=run.ids.get("conversation"))

    def cancel(self, run: ManagedAgentRun) -> None:
        self.end("POST", f"{self._path_of(run)}/cancel", already_over=(400, 404))

    def release(self, run: ManagedAgentRun) -> None:
        self._through_project = "route" in run.ids
        # A run in the caller's conversation lists nothing as its own.
        if self.call.must_release("kept" if "conversation" in run.ids else "one_off"):
            self.delete_sandbox(run.ids.get("own_sandbox"))
            self._delete_conversation(run.ids.get("own_conversation"))

    def _path_of(self, run: ManagedAgentRun) -> str:
        self._through_project = "route" in run.ids
        return f"{_RESPONSES}/{path_segment(run.ids['response'])}"

    def _create(self, call: Consultation[FoundryOptions], **fields: object) -> tuple[Any, str | None]:
        """Send the request. Return the response, and the conversation that it belongs to."""
        body, named, conversation = {"input": _input(call), **fields}, call.request.session_id, None
        if version := call.options.version:
            body |= self._pinned(call, version)
        elif call.is_one_off:
            # We choose the sandbox's id, so that we can delete it even if no reply comes.
            body["agent_session_id"] = self.sandbox = new_session_id()
        if not call.is_one_off:
            body["conversation"] = conversation = named.strip() if named else self._open_conversation(call)
        if not version:
            call.release_session("the sandbox", lambda: self.delete_sandbox(self.sandbox), if_sent=True)
        try:
            with self.open("POST", _RESPONSES, body, starts_run=True) as reply:
                response = self.read_json(reply)
        except ManagedAgentInvocationError as error:
            if named and "conversation" in str(error).lower():
                error.remedy = (
                    "Foundry chooses the id: start with keep_session=True, and pass the session_id back."
                )
            raise
        # A hosted agent always names its sandbox, so a reply that names none is a prompt agent's.
        self.sandbox = reply.headers.get(SANDBOX_HEADER) or _sandbox_of(response)
        if dig(response, "status") not in _RUNNING:
            _check_version(response, version)
        return response, conversation

    def _pinned(self, call: Consultation[FoundryOptions], version: str) -> dict[str, Any]:
        """Return what chooses a version: a hosted agent's sandbox, or a prompt agent's reference."""
        self.sandbox = new_session_id()
        call.release_later("the sandbox", lambda: self.delete_sandbox(self.sandbox))
        if not self.open_sandbox(version):
            self.sandbox, self._through_project = None, True
            return {"agent_reference": {"type": "agent_reference", "name": self.name, "version": version}}
        if not call.is_one_off:
            raise ValueError(
                f"A conversation with {call.ref} has a sandbox that Foundry chooses, so it cannot be pinned. "
                "Leave version out, and choose the version in the agent's endpoint."
            )
        return {"agent_session_id": self.sandbox}

    def _open_conversation(self, call: Consultation[FoundryOptions]) -> str:
        created = self.fetch("POST", _CONVERSATIONS, {})
        conversation, self.sandbox = _id_of(created, "conversation"), _sandbox_of(created)
        call.release_session("the conversation", lambda: self._delete_conversation(conversation))
        return conversation

    def _delete_conversation(self, conversation: str | None) -> None:
        if conversation:
            self.end("DELETE", f"{_CONVERSATIONS}/{path_segment(conversation)}")


def _answer_in(response: Any) -> Answer:
    """Return the answer of a response that is over, or raise the error that it amounts to."""
    if error := dig(response, "error"):
        raise failure_of(error)
    if not isinstance(status := dig(response, "status"), str):
        raise ManagedAgentInvocationError(
            "The reply is not a response of the Responses protocol.",
            remedy="Check the project endpoint, and the protocol that the agent speaks.",
        )
    if status in _RUNNING:
        raise ManagedAgentInvocationError(
            f"The response is {status}, not completed.", remedy="Look in the agent's own logs."
        )
    return read_openai_response(response)


def _check_version(response: Any, pinned: str | None) -> None:
    if pinned and (answered := dig(response, "agent_reference", "version")) not in (None, "", pinned):
        raise ManagedAgentInvocationError(
            f"Version {answered!r} answered in place of {pinned!r}.", remedy="Check the agent's versions."
        )


def _input(call: Consultation[FoundryOptions]) -> str | list[dict[str, str]]:
    if call.request.prompt is not None:
        return call.request.prompt
    # Foundry accepts parts of type "text" and then drops them. Plain strings arrive, from every role.
    return [{"type": "message", "role": role, "content": text} for role, text in call.turns(_ROLES)]


def _id_of(resource: Any, what: str) -> str:
    if identifier := string(dig(resource, "id")).strip():
        return identifier
    raise ManagedAgentInvocationError(f"Foundry gave the {what} no id.", remedy="Check the project endpoint.")


def _sandbox_of(resource: Any) -> str | None:
    return string(dig(resource, "agent_session_id")).strip() or None
