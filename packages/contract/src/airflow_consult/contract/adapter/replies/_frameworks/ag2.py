"""AG2."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._shapes import string


def recognises(frame: Any) -> bool:
    return isinstance(frame, dict) and "summary" in frame and "cost" in frame and "messages" in frame


def read(frames: list[Any]) -> Answer:
    return Answer(string(frames[-1]["summary"]))
