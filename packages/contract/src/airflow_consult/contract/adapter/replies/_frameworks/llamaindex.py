"""LlamaIndex's query responses, model responses and agent workflows."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._content import calls_tool, text_of
from airflow_consult.contract.adapter.replies._json import Object, dig, first, objects
from airflow_consult.contract.adapter.replies._reasoning import data_answer


def recognises(frame: Any) -> bool:
    return isinstance(frame, dict) and (
        "current_agent_name" in frame
        or ("source_nodes" in frame and "response" in frame)
        or ("additional_kwargs" in frame and ("blocks" in frame or "logprobs" in frame))
    )


def read(frames: list[Any]) -> Answer:
    responses = list(filter(recognises, frames))
    last = responses[-1]
    if dig(frames[-1], "prefix") is not None:
        raise failures.waiting()
    if "current_agent_name" in last and not isinstance(last.get("response"), dict):
        raise failures.cut_short()
    # What a query engine says when it retrieved nothing.
    if last.get("response") == "Empty Response":
        raise failures.no_answer()
    calls = [each for each in responses if "retry_messages" in each] or [last]
    usage = total_usage(dig(each, "raw", "usage") or dig(each, "raw", "usage_metadata") for each in calls)
    return _answer(last, streamed=len(frames) > 1).of_run(usage)


def _answer(response: Object, *, streamed: bool) -> Answer:
    if response.get("structured_response"):
        return data_answer(response["structured_response"])
    raw = response.get("raw")
    failures.check_stop(
        first(next(iter(objects(dig(raw, "choices"))), raw), "finish_reason", "stop_reason", "stopReason")
    )
    message = first(response, "response", "message", "text") or response
    if not (isinstance(message, dict) and "blocks" in message):
        return data_answer(None if message is response else message)
    # In a closing result, tool_calls have been made. In a streamed step, they are still to be made.
    if calls_tool(message) or (streamed and response.get("tool_calls")):
        raise failures.ended_on_tool()
    return Answer(text_of(message["blocks"]) if message.get("role") == "assistant" else "")
