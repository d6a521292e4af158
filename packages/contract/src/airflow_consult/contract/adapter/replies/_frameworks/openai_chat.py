"""OpenAI's chat completions, whole or in chunks, which many other servers also send."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._content import calls_tool, text_of
from airflow_consult.contract.adapter.replies._json import Object, first, objects


def recognises(frame: Any) -> bool:
    if not isinstance(frame, dict) or "choices" not in frame:
        return False
    return any(isinstance(first(choice, "message", "delta"), dict) for choice in objects(frame["choices"]))


def read(frames: list[Any]) -> Answer:
    pieces: list[str] = []
    stop = trace_ref = None
    used_tool = False
    usage: dict[str, Any] = {}
    for frame in objects(frames):
        if frame.get("usage"):
            usage[str(frame.get("id"))] = frame["usage"]
        choice = _first_choice(frame)
        message = first(choice, "message", "delta")
        if isinstance(message, dict):
            if message.get("refusal"):
                raise failures.blocked("refusal")
            text = text_of(message.get("content"))
            if stop and text:
                pieces, stop, used_tool = [], None, False
            pieces.append(text)
            used_tool = used_tool or calls_tool(message)
            trace_ref = frame.get("id")
        stop = choice.get("finish_reason") or ("stop" if "message" in choice else stop)
    failures.check_stop(stop)
    if stop is None:
        raise failures.cut_short()
    if used_tool:
        raise failures.ended_on_tool()
    return Answer("".join(pieces)).of_run(total_usage(usage.values()), trace_ref)


def _first_choice(frame: Object) -> Object:
    return next((choice for choice in objects(frame.get("choices")) if not choice.get("index")), {})
