"""A message's content without the message, as an agent sends that returns or yields ``message.content``."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._content import calls_tool, is_reasoning, text_of

_TEXT_KEYS = frozenset({"type", "text", "index", "id", "extras", "annotations", "citations"})


def recognises(frame: Any) -> bool:
    if not (isinstance(frame, list) and frame and all(map(_is_block, frame))):
        return False
    # Bare texts alone could as well be a list of results.
    return any(block.keys() != {"text"} for block in frame)


def read(frames: list[Any]) -> Answer:
    pieces: list[str] = []
    used_tool = False
    for frame in frames:
        if calls_tool({"content": frame}):
            pieces, used_tool = [], True
        else:
            pieces.append(text_of(frame))
    if used_tool and not any(pieces):
        raise failures.ended_on_tool()
    return Answer("".join(pieces))


def _is_block(block: Any) -> bool:
    if not isinstance(block, dict):
        return False
    if block.get("type") == "text":
        return "text" in block and block.keys() <= _TEXT_KEYS
    return block.keys() == {"text"} or is_reasoning(block) or calls_tool({"content": [block]})
