"""Telling the wrapping that a custom agent puts around its answer from the answer's own fields."""

from typing import Any

from airflow_consult.contract.adapter.replies._shapes import Object

ANSWER_KEYS = (
    *("result", "output", "response", "answer", "final_answer", "final_output", "output_text"),
    *("reply", "completion", "message", "text", "content", "body"),
)
TRACE_KEYS = ("trace_id", "traceId", "request_id", "requestId", "run_id", "invocation_id")
USAGE_KEYS = ("usage", "token_usage", "usage_metadata")
STOP_KEYS = ("stop_reason", "stopReason", "finish_reason")
BOOKKEEPING = frozenset(
    {
        *TRACE_KEYS,
        *USAGE_KEYS,
        *STOP_KEYS,
        *("session_id", "sessionId", "thread_id", "conversation_id", "actor_id"),
        *("model", "model_id", "modelId", "agent", "agent_name", "timestamp", "latency_ms", "headers"),
        *("input", "prompt", "query", "question"),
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
    return [
        key
        for key, item in value.items()
        if key not in BOOKKEEPING
        and (item.lower() if isinstance(item, str) and key in _ALL_IS_WELL else item)
        not in _ALL_IS_WELL.get(key, ())
    ]


def envelope_key(value: Object) -> str | None:
    """Return the key under which ``value`` holds the answer, if it holds nothing else of substance."""
    fields = own_fields(value)
    return fields[0] if len(fields) == 1 and fields[0] in ANSWER_KEYS else None
