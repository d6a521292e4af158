"""Telling the wrapping that a custom agent puts around its answer from the answer's own fields."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._failures import check_stop
from airflow_consult.contract.adapter.replies._json import Object, first
from airflow_consult.contract.adapter.replies._reprs import CLASS

ANSWER_KEYS = (
    *("result", "output", "response", "answer", "final_answer", "final_output", "final_response"),
    *("output_text", "full_text", "reply", "completion", "message", "text", "content", "body"),
)
_TRACE_KEYS = ("trace_id", "traceId", "request_id", "requestId", "run_id", "invocation_id")
_USAGE_KEYS = ("usage", "token_usage", "usage_metadata")
_STOP_KEYS = ("stop_reason", "stopReason", "finish_reason", "done_reason")
BOOKKEEPING = frozenset(
    {
        *_TRACE_KEYS,
        *_USAGE_KEYS,
        *_STOP_KEYS,
        *("session_id", "sessionId", "thread_id", "conversation_id", "actor_id", "agent_name"),
        *("input", "prompt"),
        *("model", "model_id", "modelId", "timestamp", "latency_ms", "headers", CLASS),
    }
)
_ALL_IS_WELL: dict[str, tuple[Any, ...]] = {
    "status": ("success", "succeeded", "ok", "completed", "complete", "done", 200),
    "statusCode": (200,),
    "status_code": (200,),
    "success": (True,),
    "ok": (True,),
    "done": (True,),
    "error": (None, False, "", {}),
    "errors": (None, []),
    "metadata": (None, {}),
    "type": ("text", "message", "result", "response", "answer", "final"),
}


def own_fields(value: Object) -> list[str]:
    """Return the keys of ``value`` that say something other than how the call went."""
    return [key for key, item in value.items() if not _is_bookkeeping(key, item)]


def _is_bookkeeping(key: str, item: Any) -> bool:
    if key in _ALL_IS_WELL:
        return (item.lower() if isinstance(item, str) else item) in _ALL_IS_WELL[key]
    if key in _USAGE_KEYS:
        # Without token counts, "usage" may be ordinary data, such as a customer's usage.
        return not item or total_usage([item]) is not None
    return key in BOOKKEEPING


def envelope_key(value: Object) -> str | None:
    """Return the key under which ``value`` holds the answer, if it holds nothing else of substance."""
    fields = own_fields(value)
    return fields[0] if len(fields) == 1 and fields[0] in ANSWER_KEYS else None


def with_bookkeeping(answer: Answer, envelope: Object) -> Answer:
    """Add what ``envelope`` says about the run, and raise if it says that the model did not finish."""
    if BOOKKEEPING.isdisjoint(envelope):
        return answer
    check_stop(first(envelope, *_STOP_KEYS))
    return answer.of_run(total_usage([first(envelope, *_USAGE_KEYS)]), first(envelope, *_TRACE_KEYS))
