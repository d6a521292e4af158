"""Google's Agent Development Kit, whose events come with keys in snake case or in camel case."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._content import text_of
from airflow_consult.contract.adapter.replies._json import Object, dig, first, objects, string
from airflow_consult.contract.adapter.replies._reasoning import data_answer, joined
from airflow_consult.contract.adapter.replies._structure.markers import error_in

_CALL = ("function_call", "functionCall")
_RESPONSE = ("function_response", "functionResponse")
_CODE = ("executable_code", "executableCode", "code_execution_result", "codeExecutionResult")
_EVENT_BODY = frozenset({"actions", "content", "error_code", "errorCode"})
_STEPS = frozenset({*_CALL, *_RESPONSE, *_CODE})


class AdkReader:
    """Follows each branch of a run, as agents may work in turn, in a loop or side by side."""

    def __init__(self) -> None:
        self._root = _Branch()
        self._usage: list[Any] = []
        self._invocation: Any = None
        self._unanswered: set[str] = set()

    @staticmethod
    def recognises(frame: Any) -> bool:
        return _is_event(frame) or (isinstance(frame, dict) and "events" in frame and bool(_events(frame)))

    def see(self, frame: Any) -> None:
        for event in _events(frame):
            _see(self._root, event)
            self._follow_long_calls(event)
            self._invocation = first(event, "invocation_id", "invocationId")
            if not event.get("partial"):
                self._usage.append(first(event, "usage_metadata", "usageMetadata"))

    def _follow_long_calls(self, event: Object) -> None:
        started = first(event, "long_running_tool_ids", "longRunningToolIds")
        self._unanswered.update(map(str, started) if isinstance(started, list) else ())
        for part in objects(dig(event, "content", "parts")):
            self._unanswered.discard(string(dig(first(part, *_RESPONSE), "id")))

    def answer(self) -> Answer:
        # Later agents run on regardless of a long-running tool, and what they say is not the answer yet.
        if self._unanswered:
            raise failures.waiting()
        return joined(list(self._root.answers())).of_run(total_usage(self._usage), self._invocation)


def _is_event(value: Any) -> bool:
    return (
        isinstance(value, dict)
        and "author" in value
        and ("invocation_id" in value or "invocationId" in value)
        and not _EVENT_BODY.isdisjoint(value)
    )


def _events(frame: Any) -> list[Object]:
    if _is_event(frame):
        return [frame]
    # As streaming_agent_run_with_events wraps them, or a named server-sent event.
    wrapped = dig(frame, "events") or [dig(frame, "data")]
    return [event for event in objects(wrapped) if _is_event(event)]


@dataclass
class _Branch:
    """A line of agents that run in turn. The last to speak, or a closing parallel stage, has the answer."""

    answer: Answer | None = None
    author: Any = None
    problem: Exception | None = None
    stage: str | None = None
    members: dict[str, "_Branch"] = field(default_factory=dict)
    writers: dict[str, Any] = field(default_factory=dict)
    revised: Answer | None = None

    def find(self, path: str) -> "_Branch":
        """Follow a path of ``stage.member`` pairs, or of a workflow's ``node@run`` names."""
        branch, names = self, iter(path.split(".") if path else ())
        for name in names:
            stage, member = ("", name) if "@" in name else (name, next(names, ""))
            if branch.stage != stage:
                branch.stage, branch.members = stage, {}
            branch.answer = branch.problem = None
            branch = branch.members.get(member) or branch.members.setdefault(member, _Branch())
        return branch

    def say(self, answer: Answer, event: Object) -> None:
        self.answer, self.author, self.problem = answer, event["author"], None
        self.stage, self.members = None, {}
        state = first(event.get("actions"), "state_delta", "stateDelta")
        for key in state if isinstance(state, dict) else ():
            # An agent that saves its text over another's is revising a document.
            if state[key] == answer.text and self.writers.setdefault(key, self.author) != self.author:
                self.revised = answer

    def answers(self) -> Iterator[Answer]:
        if self.problem:
            raise self.problem
        if self.answer:
            yield self.answer
        for member in self.members.values():
            yield from member.answers()


def _see(root: _Branch, event: Object) -> None:
    parts = objects(dig(event, "content", "parts"))
    failure = _failure(event)
    if event["author"] == "user" or not (parts or failure or event.get("output") is not None):
        return
    branch = root.find(string(event.get("branch")))
    steps = [at for at, part in enumerate(parts) if not _STEPS.isdisjoint(part) and first(part, *_STEPS)]
    if failure:
        branch.problem = failure
    elif event.get("partial"):
        branch.problem = branch.problem or failures.cut_short()
    elif event.get("output") is not None:
        branch.say(data_answer(event["output"]), event)
    elif any(first(parts[at], *_CALL) for at in steps):
        _see_calls(branch, event, parts)
    elif results := objects([first(parts[at], *_RESPONSE) for at in steps]):
        _see_results(branch, event, results)
    # Text before code that the model ran for itself is filler.
    elif (text := text_of(parts[steps[-1] + 1 :] if steps else parts)).strip():
        branch.say(Answer(text), event)
    elif steps or any(part.get("thought") for part in parts):
        branch.problem = failures.ended_on_tool() if steps else failures.no_answer()


def _failure(event: Object) -> Exception | None:
    if failure := failures.stop_failure(first(event, "finish_reason", "finishReason")):
        return failure
    code, message = first(event, "error_code", "errorCode"), first(event, "error_message", "errorMessage")
    return failures.reported(message, code) if (code or message) and code != "STOP" else None


def _see_calls(branch: _Branch, event: Object, parts: list[Object]) -> None:
    names = [string(dig(first(part, *_CALL), "name")) for part in parts]
    # Later agents of a sequence run on regardless, but the approval or credential is still awaited.
    if any(name.startswith("adk_request_") for name in names):
        raise failures.waiting()
    if "exit_loop" in names and branch.author in (None, event["author"]) and (text := text_of(parts)).strip():
        branch.say(Answer(text), event)
    branch.problem = failures.ended_on_tool()


def _see_results(branch: _Branch, event: Object, results: list[Object]) -> None:
    actions = event.get("actions")
    if not first(actions, "skip_summarization", "skipSummarization"):
        branch.problem = branch.problem or failures.ended_on_tool()
    elif dig(actions, "escalate") and (branch.answer or branch.members):
        # The tool only ends a loop, so what was said before it stands.
        branch.answer, branch.problem = (branch.answer and branch.revised) or branch.answer, None
    elif not first(actions, "transfer_to_agent", "transferToAgent"):
        values = [_returned(result.get("response")) for result in results]
        branch.say(data_answer(values[0] if len(values) == 1 else values), event)
        branch.problem = error_in(values[0])


def _returned(response: Any) -> Any:
    """Undo ADK's wrapping of whatever a tool returned that is not a dict."""
    is_wrapped = isinstance(response, dict) and response.keys() == {"result"}
    return response["result"] if is_wrapped else response or None
