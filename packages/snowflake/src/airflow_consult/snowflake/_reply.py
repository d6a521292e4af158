"""From a run's reply to its answer, or to an error in the right bucket."""

import logging
from typing import Any

from airflow_consult.contract import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRef,
    ManagedAgentRejected,
)
from airflow_consult.contract.adapter import replies, shortened
from airflow_consult.contract.adapter.replies import Answer, dig, objects, string
from airflow_consult.snowflake._tables import render_table

log = logging.getLogger(__name__)

Object = dict[str, Any]

_MISSING_TOOL_CODES = ("399569", "003001")  # A tool that the role may not use; an MCP server out of reach.
_LONGEST_WARNING = 500
_TOKENS = ("input_tokens", "output_tokens")


def is_running(reply: Object) -> bool:
    return _status(reply) == "in_progress"


def run_failure(reply: Object) -> ManagedAgentError | None:
    """Return the error for a run that did not complete, whatever text it had written by then."""
    status, error = _status(reply), reply.get("error")
    if "content" not in reply and "message" in reply:  # The body of an HTTP error, under a status of 200.
        error = reply
    if status == "error" or (any(error.values()) if isinstance(error, dict) else error):
        return replies.reported(dig(error, "message") or error, dig(error, "code"))
    if is_running(reply):
        return replies.cut_short()
    if status in ("", "completed", "success"):
        return None
    return ManagedAgentInvocationError(
        f"The run ended as {status!r}, without a full answer.",
        remedy="Ask for less, or defer the task." if status == "timed_out" else "Look in the agent's logs.",
    )


def answer_in(reply: Object, agent: ManagedAgentRef, max_table_rows: int) -> Answer:
    """Return the reply's text and tables, under a note on any tool that the agent had to do without."""
    if failure := run_failure(reply):
        raise failure
    content = objects(reply.get("content"))
    _check_finished(content)
    parts = (_shown(item, content, max_table_rows).strip("\n") for item in content)
    found = replies.read_text("\n\n".join(part for part in parts if part.strip()))
    # First, because a long answer is cut from its end on the way to a model.
    text = "\n\n".join([*_notes(reply, agent), found.text])
    run_id = string(dig(reply, "metadata", "run_id"))
    models = objects(dig(reply, "metadata", "usage", "tokens_consumed"))
    usage = replies.total_usage({kind: dig(model, kind, "total") for kind in _TOKENS} for model in models)
    return Answer(text, reply, found.structured, usage, run_id or None)


def _status(reply: Object) -> str:
    return string(reply.get("status")).lower()


def _check_finished(content: list[Object]) -> None:
    answered = {string(dig(item, "tool_result", "tool_use_id")) for item in content if "tool_result" in item}
    for use in objects([item.get("tool_use") for item in content]):
        if string(use.get("tool_use_id")) in answered:
            continue
        if dig(use, "permission", "options"):
            raise replies.waiting()
        if _is_true(use.get("client_side_execute")):
            raise replies.waiting(f"its caller to run the tool {string(use.get('name'))!r}")
        if use is content[-1].get("tool_use"):
            raise replies.ended_on_tool()
    questions = [string(item.get("text")).strip() for item in content if _is_true(item.get("is_elicitation"))]
    if questions:
        raise ManagedAgentRejected(
            f"The agent asks for more detail: {' '.join(questions)}", remedy="Ask again, with that detail."
        )


def _is_true(flag: Any) -> bool:
    return flag is True or string(flag).lower() == "true"


def _shown(item: Object, content: list[Object], max_table_rows: int) -> str:
    if item.get("type") == "table" and isinstance(table := item.get("table"), dict):
        return render_table(string(table.get("title")), _result_set(table, content), max_table_rows)
    return string(item.get("text")) if item.get("type") == "text" else ""


def _result_set(table: Object, content: list[Object]) -> Any:
    """Return the table's rows, which may be only in the result of the tool that it names."""
    own = table.get("result_set")
    if isinstance(dig(own, "data"), list):
        return own
    outputs = [
        {**result, **output}
        for result in objects([item.get("tool_result") for item in content])
        for output in objects([part.get("json") for part in objects(result.get("content"))])
        if "result_set" in output
    ]
    for key in ("query_id", "tool_use_id"):
        for output in outputs:
            if table.get(key) and table[key] == output.get(key):
                return output["result_set"]
    return own


def _notes(reply: Object, agent: ManagedAgentRef) -> list[str]:
    for finding in objects(reply.get("io_guardrails")):
        risk, detail = finding.get("risk"), finding.get("message")
        log.warning("Snowflake's guardrails found the risk %r in the run of %s: %r", risk, agent, detail)
    notes = []
    for warning in objects(reply.get("warnings")):
        message = " ".join(string(warning.get("message")).split())
        log.warning("Snowflake warns about the answer of %s: %s (%s)", agent, message, warning.get("code"))
        if str(warning.get("code")).zfill(6) in _MISSING_TOOL_CODES or "TOOL_NOT_ACCESSIBLE" in message:
            said = shortened(message, _LONGEST_WARNING)
            notes.append(
                f"[The agent answered without one of its tools, so its answer may be incomplete. {said}]"
            )
    return list(dict.fromkeys(notes))
