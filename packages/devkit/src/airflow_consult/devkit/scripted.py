"""A stand-in for an agent, for testing Dags without a platform."""

import threading
from collections.abc import Callable
from typing import Any

from airflow_consult.contract import (
    BaseManagedAgentHook,
    BoundManagedAgent,
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
)

__all__ = ["ScriptedClient"]

Outcome = str | ManagedAgentResponse | BaseException
Step = Outcome | Callable[[ManagedAgentRequest], Outcome]

_DEFAULT_CAPABILITIES = ManagedAgentCapabilities(sessions=True, structured_output=True)
_lock = threading.Lock()  # Outside the hook, which must stay copyable.


class _ScriptedHook(BaseManagedAgentHook):
    agent_platform = "scripted"

    def __init__(
        self, steps: tuple[Step, ...], platform: str, capabilities: ManagedAgentCapabilities
    ) -> None:
        self._steps, self._platform, self._capabilities = steps, platform, capabilities
        self.requests: list[ManagedAgentRequest] = []

    def __repr__(self) -> str:
        return f"ScriptedHook({self._platform!r})"

    def __deepcopy__(self, memo: dict[int, Any]) -> "_ScriptedHook":
        # Airflow copies tasks, and the test must still see what the copy was asked.
        return self

    def resolve_agent(self, agent: str) -> ManagedAgentRef:
        return ManagedAgentRef(self._platform, agent)

    def get_agent_capabilities(self, agent: str) -> ManagedAgentCapabilities:
        return self._capabilities

    def invoke_agent(self, agent: str, request: ManagedAgentRequest) -> ManagedAgentResponse:
        with _lock:
            step = self._steps[min(len(self.requests), len(self._steps) - 1)]
            self.requests.append(request)
        outcome = step(request) if callable(step) else step
        if isinstance(outcome, BaseException):
            raise outcome
        if isinstance(outcome, str):
            return ManagedAgentResponse(text=outcome, raw=outcome, session_id=request.session_id)
        return outcome


class ScriptedClient(BoundManagedAgent):
    """An agent that follows a script, with the checks and the deadline of a real one.

    :param steps: What each request gets, in order; the last one repeats. A step is an answer's text, a
        response, an exception to raise, or a function that takes the request and returns one of those.
    :param name: The agent's name in its ref.
    :param platform: The platform in its ref, and so in metrics.
    :param capabilities: What it claims it can do.
    """

    hook: _ScriptedHook

    def __init__(
        self,
        *steps: Step,
        name: str = "agent",
        platform: str = "scripted",
        capabilities: ManagedAgentCapabilities = _DEFAULT_CAPABILITIES,
    ) -> None:
        if not steps:
            raise ValueError("A ScriptedClient needs at least one step, such as the text of an answer.")
        super().__init__(_ScriptedHook(steps, platform, capabilities), name)

    @property
    def requests(self) -> list[ManagedAgentRequest]:
        """Every request that reached the agent, in order."""
        return self.hook.requests
