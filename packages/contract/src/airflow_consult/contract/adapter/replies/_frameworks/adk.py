"""Google's Agent Development Kit."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._content import text_of
from airflow_consult.contract.adapter.replies._failures import check_stop, ended_on_tool, reported, waiting
from airflow_consult.contract.adapter.replies._shapes import dig, objects
from airflow_consult.contract.adapter.replies._usage import total_usage


def recognises(frame: Any) -> bool:
    return isinstance(frame, dict) and "author" in frame and "invocation_id" in frame


def read(frames: list[Any]) -> Answer:
    events = [event for event in objects(frames) if not event.get("partial")]
    texts = {}
    for event in events:
        if event.get("error_code"):
            raise reported(event.get("error_message"), event["error_code"])
        if event.get("long_running_tool_ids"):
            raise waiting()
        check_stop(event.get("finish_reason"))
        parts = objects(dig(event, "content", "parts"))
        texts[event.get("branch")] = None if any("function_call" in p for p in parts) else text_of(parts)
    if None in texts.values():
        raise ended_on_tool()
    usage = total_usage(event.get("usage_metadata") for event in events)
    return Answer("\n\n".join(texts.values()), usage=usage, trace_ref=frames[0].get("invocation_id"))
