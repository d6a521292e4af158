"""One consultation in A2A: a message, the task that it opens, and the machine that holds the task."""

import uuid
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any, cast

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract._values import ManagedAgentResponse, ManagedAgentRun
from airflow_consult.contract.adapter._exchange import Consultation, Exchange
from airflow_consult.contract.adapter._sessions import Ownership
from airflow_consult.contract.adapter.a2a._bindings import Binding
from airflow_consult.contract.adapter.replies import a2a_state, dig, read_a2a, string

_OVER = ("completed", "failed", "canceled", "rejected")


class RemoteAgent(ABC):
    """What ``DelegatingVendorHook.delegate`` returns for an A2A agent. A platform gives :meth:`binding`.

    :param versions: Those to try, in order. The one that works moves to the front, so share the list.
    """

    has_machines = False
    """Whether the host gives each session a machine, which holds its conversation until it is stopped."""

    def __init__(self, call: Exchange[Any], versions: list[str]) -> None:
        self.call, self._versions = call, versions
        self.session = ""
        """One id for all of a task's requests, for a host that routes by session."""

    @abstractmethod
    def binding(self, version: str) -> Binding:
        """Return the way to reach the agent in this version."""

    def stop_machine(self) -> None:  # noqa: B027
        """Stop the machine of :attr:`session`."""

    def submit(self, call: Consultation[Any]) -> ManagedAgentRun | ManagedAgentResponse:
        """Send the request, and return its task or else its answer."""
        text, context = call.transcript(), call.request.session_id
        self.session = context or str(uuid.uuid4())
        ids: dict[str, str] = {}
        if self.has_machines:
            # The next turn must find this machine again, so the context takes the session's id.
            context, ids["ownership"] = self.session, call.ownership
            call.release_session("the session", self.stop_machine, if_sent=True)
        version, sent = self._send(text, context)
        if context := _id(sent, "contextId") or context:
            ids["context"] = context
        if self.session != context:
            ids["session"] = self.session
        if len(self._versions) > 1:
            ids["version"] = version
        if not a2a_state(sent) and (dig(sent, "parts") or dig(sent, "content")) is not None:
            call.trace_ref = _id(sent, "taskId") or _id(sent, "messageId")
            return cast(ManagedAgentResponse, self._response(sent, ids))
        if not (task := _id(sent, "id")):
            raise ManagedAgentInvocationError(
                "The reply is not a message or a task with an id.",
                remedy="Check that the agent speaks A2A at this address.",
            )
        call.trace_ref, run = task, ManagedAgentRun({"task": task, **ids})
        # A task that waits for input stays open, and nobody else will get its id.
        call.release_later("the task", lambda: self.cancel(run), only_on_failure=True)
        return self._response(sent, ids) or run

    def poll(self, run: ManagedAgentRun) -> ManagedAgentResponse | None:
        """Return the task's answer, or ``None`` while it is being worked on."""
        self.call.trace_ref = run.ids["task"]
        return self._response(_bare(self._binding_of(run).get(run.ids["task"])), run.ids)

    def cancel(self, run: ManagedAgentRun) -> None:
        """Cancel the task, unless it is known to be over, or is about to end with its machine."""
        if not self.call.run_ended and run.ids.get("ownership", "named") == "named":
            self._binding_of(run).cancel(run.ids["task"])

    def release(self, run: ManagedAgentRun) -> None:
        """Stop a machine that was started for this task alone. Otherwise a task holds nothing."""
        if self.call.must_release(cast(Ownership, run.ids.get("ownership", "named"))):
            self.session = _session_of(run)
            self.stop_machine()

    def _send(self, text: str, context: str | None) -> tuple[str, Any]:
        versions = list(self._versions)
        bindings = [self.binding(version) for version in versions]
        with self.call.sending():
            for version, binding in zip(versions, bindings, strict=True):
                if (sent := binding.send(text, context, tentative=version != versions[-1])) is not None:
                    break
        self._versions[:] = sorted(versions, key=version.__ne__)
        return version, _bare(sent)

    def _binding_of(self, run: ManagedAgentRun) -> Binding:
        self.session = _session_of(run)
        return self.binding(run.ids.get("version", self._versions[0]))

    def _response(self, result: Any, ids: Mapping[str, str]) -> ManagedAgentResponse | None:
        self.call.run_ended = a2a_state(result) in _OVER
        if (answer := read_a2a(result)) is None:
            return None
        session_id = self.session if "ownership" in ids else _id(result, "contextId") or ids.get("context")
        return self.call.respond(answer, session_id=None if ids.get("ownership") == "one_off" else session_id)


def _session_of(run: ManagedAgentRun) -> str:
    return run.ids.get("session") or run.ids.get("context") or run.ids["task"]


def _bare(result: Any) -> Any:
    """Version 1.0 and the HTTP+JSON binding wrap the task or message."""
    return dig(result, "task") or dig(result, "message") or result


def _id(value: Any, key: str) -> str | None:
    found = string(dig(value, key))
    return found if found.strip() else None
