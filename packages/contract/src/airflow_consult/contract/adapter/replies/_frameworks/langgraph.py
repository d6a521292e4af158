"""LangGraph."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._content import text_of
from airflow_consult.contract.adapter.replies._shapes import dig, objects
from airflow_consult.contract.adapter.replies._usage import total_usage


def recognises(frame: Any) -> bool:
    return any("lc" in message for message in objects(dig(frame, "messages")))


def read(frames: list[Any]) -> Answer:
    last = objects(dig(frames[-1], "messages"))[-1]
    return Answer(
        text_of(dig(last, "kwargs", "content")), usage=total_usage([dig(last, "kwargs", "usage_metadata")])
    )
