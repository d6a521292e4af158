"""Plain chat messages and transcripts, as Strands, Anthropic, Gemini and many custom agents return them."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._content import calls_tool, content_of, text_of
from airflow_consult.contract.adapter.replies._envelopes import BOOKKEEPING, own_fields, with_bookkeeping
from airflow_consult.contract.adapter.replies._json import Object, dig

_MESSAGE_KEYS = BOOKKEEPING | {
    *("role", "content", "parts", "id", "name", "type", "metadata", "tracking_id", "annotations", "audio"),
    *("tool_calls", "function_call", "refusal", "stop_sequence"),
    *("reasoning", "reasoning_content", "thinking"),
}


def recognises(frame: Any) -> bool:
    return _last_message(frame) is not None


def read(frames: list[Any]) -> Answer:
    messages = [message for message in map(_last_message, frames) if message]
    message = messages[-1]
    if message.get("refusal"):
        raise failures.blocked("refusal")
    # With no tool step between them, plain texts that follow one another are pieces of one message.
    in_pieces = all(isinstance(dig(frame, "content"), str) for frame in frames) and not any(
        map(calls_tool, messages)
    )
    text = "".join(text_of(content_of(each)) for each in (messages if in_pieces else [message]))
    usage = total_usage(dig(each, "metadata", "usage") for each in messages)
    answer = with_bookkeeping(Answer(text, usage=usage), message)
    if calls_tool(message):
        raise failures.ended_on_tool()
    return answer


def _last_message(value: Any) -> Object | None:
    """Return ``value`` if it is an assistant's message, or the one that ends it if it is a transcript."""
    if isinstance(value, dict) and "messages" in value and own_fields(value) == ["messages"]:
        value = value["messages"]
    if isinstance(value, list) and value and dig(value[0], "role"):
        value = value[-1]
    if not isinstance(value, dict) or value.get("role") not in ("assistant", "model"):
        return None
    is_message = value.keys() <= _MESSAGE_KEYS or value.get("type") == "message"
    return value if is_message and ("content" in value or "parts" in value) else None
