"""The AG-UI protocol, in which AG2, Strands and others stream to user interfaces."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._json import dig, objects, string
from airflow_consult.contract.adapter.replies._reasoning import data_answer


def recognises(frame: Any) -> bool:
    return dig(frame, "type") in ("RUN_STARTED", "RUN_ERROR")


def read(frames: list[Any]) -> Answer:
    pieces: list[str] = []
    message = finished = None
    used_tool = False
    for event in objects(frames):
        kind = event.get("type")
        if kind == "RUN_ERROR":
            raise failures.reported(event.get("message"), event.get("code"))
        if kind in ("TEXT_MESSAGE_CONTENT", "TEXT_MESSAGE_CHUNK"):
            if used_tool or event.get("messageId", message) != message:
                pieces, message, used_tool = [], event.get("messageId"), False
            pieces.append(string(event.get("delta")))
        elif kind in ("TOOL_CALL_START", "TOOL_CALL_CHUNK"):
            used_tool = True
        elif kind == "RUN_FINISHED":
            finished = event
    if finished is None:
        raise failures.cut_short()
    if "interrupt" in (finished.get("outcome"), dig(finished, "outcome", "type")):
        raise failures.waiting()
    result = data_answer(finished.get("result"))
    if used_tool and not result.text:
        raise failures.ended_on_tool()
    answer = Answer("".join(pieces), structured=result.structured) if pieces and not used_tool else result
    return answer.of_run(None, finished.get("runId"))
