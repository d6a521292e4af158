"""LlamaIndex."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._content import text_of
from airflow_consult.contract.adapter.replies._shapes import first


def recognises(frame: Any) -> bool:
    return isinstance(frame, dict) and ("source_nodes" in frame or ("blocks" in frame and "role" in frame))


def read(frames: list[Any]) -> Answer:
    return Answer(text_of(first(frames[-1], "response", "blocks")))
