"""Searching all through data for a run, which may be hidden at any depth, or encoded in a string."""

from collections.abc import Iterator
from typing import Any

from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._failures import unreadable
from airflow_consult.contract.adapter.replies._json import Object, data_in, objects
from airflow_consult.contract.adapter.replies._reasoning import data_answer
from airflow_consult.contract.adapter.replies._reprs import from_repr
from airflow_consult.contract.adapter.replies._stepwise import as_json
from airflow_consult.contract.adapter.replies._structure.keys import layout_of
from airflow_consult.contract.adapter.replies._structure.signs import (
    ENDS,
    are_people,
    body_keys,
    counts_tokens,
    has_stopped,
    is_step,
    shows_run,
)

_TELLING_WORDS = ("role", "reason", "tool", "function", "token", "thinking", "thought", "kwargs")


def plain_data(data: Any) -> Answer:
    """Return ``data`` as the answer, unless a run is hidden in it."""
    answer = data_answer(data)
    # Data that had to be cleaned held a message, or the names of a repr's classes.
    if isinstance(data, dict | list) and _hides_run(
        data, answer.text if answer.structured is data else as_json(data)
    ):
        raise unreadable(data)
    return answer


def encoded_run(text: str) -> Any:
    """Return the run or the frame that ``text`` is the JSON of, and ``None`` for a model's own words."""
    if not shows_run(data := data_in(text)):
        return None
    # A model may write a chat or an error as JSON, but it does not count its tokens or say why it stopped.
    for each in _objects_in(data):
        layout = layout_of(each)
        if layout.stop or layout.framework or any(counts_tokens(each[key]) for key in layout.usage):
            return data
    return None


def _hides_run(data: Any, text: str) -> bool:
    """Tell whether there is a message or a tool step anywhere in ``data``, whose JSON is ``text``."""
    # Searching the text is far quicker than walking the data, and most data has none of these words.
    lowered = text.lower()
    if not any(word in lowered for word in _TELLING_WORDS):
        return False
    return any(
        is_step(each, layout) or (body_keys(layout) and (layout.framework or has_stopped(each, layout)))
        for each in _objects_in(data)
        if (layout := layout_of(each))
    )


def _objects_in(data: Any) -> Iterator[Object]:
    scope, pending = current_scope(), [data]
    while pending:
        scope.check()
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            item = item.values()
        elif are_people(objects(item[:ENDS])):
            continue
        inner = (from_repr(each) or encoded_run(each) if isinstance(each, str) else each for each in item)
        pending += [each for each in inner if isinstance(each, dict | list)]
