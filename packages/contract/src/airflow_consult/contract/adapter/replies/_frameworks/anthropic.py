"""The events of Anthropic's Messages API. A whole message is read as any other chat message."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._content import text_of
from airflow_consult.contract.adapter.replies._json import Object, dig, objects


def recognises(frame: Any) -> bool:
    return dig(frame, "type") == "message_start" and isinstance(dig(frame, "message", "usage"), dict)


def read(frames: list[Any]) -> Answer:
    deltas: list[Any] = []
    stop = trace_ref = None
    usage: list[Object] = [{}]
    for event in objects(frames):
        if recognises(event):
            deltas, stop, trace_ref = [], None, event["message"].get("id")
            usage.append(dict(event["message"]["usage"]))
        elif event.get("type") == "content_block_delta":
            deltas.append(event.get("delta"))
        elif event.get("type") == "message_delta":
            stop = dig(event, "delta", "stop_reason")
            usage[-1]["output_tokens"] = dig(event, "usage", "output_tokens")
    failures.check_stop(stop)
    if stop in (None, "tool_use"):
        raise failures.ended_on_tool() if stop else failures.cut_short()
    return Answer(text_of(deltas)).of_run(total_usage(usage), trace_ref)
