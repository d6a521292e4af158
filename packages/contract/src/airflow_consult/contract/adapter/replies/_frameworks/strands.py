"""Strands Agents, and the Converse events that Bedrock models and AgentCore harnesses stream."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._content import calls_tool, text_of
from airflow_consult.contract.adapter.replies._failures import check_stop, cut_short, ended_on_tool
from airflow_consult.contract.adapter.replies._shapes import dig, string
from airflow_consult.contract.adapter.replies._usage import total_usage


def recognises(frame: Any) -> bool:
    if not isinstance(frame, dict):
        return False
    event = frame.get("event", frame)
    return (
        "init_event_loop" in frame
        or (isinstance(event, dict) and ("messageStart" in event or "contentBlockDelta" in event))
        or (frame.get("role") == "assistant" and "content" in frame)
    )


def read(frames: list[Any]) -> Answer:
    pieces, usage, stop = [], [], None
    for frame in frames:
        event = dig(frame, "event") or frame
        if dig(frame, "role") == "assistant":
            pieces, stop = [text_of(frame.get("content"))], "tool_use" if calls_tool(frame) else "end_turn"
        elif dig(event, "messageStart"):
            pieces, stop = [], None
        pieces.append(string(dig(event, "contentBlockDelta", "delta", "text")))
        stop = dig(event, "messageStop", "stopReason") or stop
        usage.append(dig(event, "metadata", "usage"))
    check_stop(stop)
    if stop in (None, "tool_use"):
        raise ended_on_tool() if stop else cut_short()
    return Answer("".join(pieces), usage=total_usage(usage))
