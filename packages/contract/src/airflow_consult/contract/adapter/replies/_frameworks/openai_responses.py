"""OpenAI's Responses API: a response, or the stream of events that ends with one."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._content import text_of
from airflow_consult.contract.adapter.replies._failures import (
    blocked,
    check_stop,
    cut_short,
    ended_on_tool,
    no_answer,
    reported,
    waiting,
)
from airflow_consult.contract.adapter.replies._shapes import dig, objects, string
from airflow_consult.contract.adapter.replies._usage import total_usage


def recognises(frame: Any) -> bool:
    return _is_response(frame) or ("type" in frame and _is_response(dig(frame, "response")))


def read(frames: list[Any]) -> Answer:
    responses = [each for frame in frames if _is_response(each := dig(frame, "response") or frame)]
    response = responses[-1] if responses else {}
    if error := response.get("error"):
        raise reported(dig(error, "message"), dig(error, "code"))
    check_stop(dig(response, "incomplete_details", "reason") or response.get("status"))
    if response.get("status") != "completed":
        raise cut_short()
    items = [item for item in objects(response.get("output")) if item.get("type") != "reasoning"]
    if not items:
        raise no_answer()
    if items[-1].get("type") != "message":
        raise waiting() if "approval" in string(items[-1].get("type")) else ended_on_tool()
    if any(block.get("type") == "refusal" for block in objects(items[-1].get("content"))):
        raise blocked("refusal")
    usage = total_usage(each.get("usage") for each in responses)
    return Answer(text_of(items[-1].get("content"))).of_run(usage, response.get("id"))


def _is_response(value: Any) -> bool:
    return isinstance(value, dict) and value.get("object") == "response" and "output" in value
