"""Searching all through data for a run, which may be hidden at any depth, or encoded in a string."""

import re
from collections.abc import Iterable, Iterator
from typing import Any

from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._failures import unreadable
from airflow_consult.contract.adapter.replies._json import Object, data_in, objects, respelled, string
from airflow_consult.contract.adapter.replies._reasoning import data_answer
from airflow_consult.contract.adapter.replies._reprs import from_repr
from airflow_consult.contract.adapter.replies._stepwise import as_json
from airflow_consult.contract.adapter.replies._structure.envelopes import Envelope, is_from_a_chat_service
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.markers import failure_in
from airflow_consult.contract.adapter.replies._structure.signs import (
    ENDS,
    are_people,
    body_keys,
    business_fields,
    counts_tokens,
    has_stopped,
    is_of_a_framework,
    shows_run,
)
from airflow_consult.contract.adapter.replies._structure.turns import is_sentence
from airflow_consult.contract.adapter.replies._structure.words import ASSISTANT, PERSON, is_jargon, words_of

_MODEL = re.compile(r"([\w.-]+[/:.])?(gpt|claude|gemini|llama|mistral|qwen|deepseek)\b")
_MOST_SAMPLED = 100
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


def final_beside_run(value: Object) -> Envelope | None:
    """Return where an object names its final answer, if the rest is a run in whatever form."""
    key = next((key for key in layout_of(value).result if "final" in words_of(key)), None)
    rest = {name: value[name] for name in value if name != key}
    return Envelope(key, has_more=False) if key and _hides_run(rest, as_json(rest)) else None


def encoded_run(text: str) -> Any:
    """Return the run or the frame that ``text`` is the JSON of, and ``None`` for a model's own words."""
    if not shows_run(data := data_in(text)):
        return None
    # A model may write a chat or an error as JSON, but it does not count its tokens or say why it stopped.
    for each in objects_in(data):
        layout = layout_of(each)
        if layout.stop or layout.framework or any(counts_tokens(each[key]) for key in layout.usage):
            return data
    return None


def _hides_run(data: Any, text: str) -> bool:
    """Tell whether there is any sign of a run at any depth of ``data``, whose JSON is ``text``."""
    sample = list(objects_in(data, sampled=True))
    if _is_unread_reply(data, sample) or _is_dialogue(data) or any(map(_speaks_of_a_run, sample)):
        return True
    # Searching the text is far quicker than walking the data, and most data has none of these words.
    lowered = text.lower()
    return any(word in lowered for word in _TELLING_WORDS) and any(map(_is_of_a_run, objects_in(data)))


def _is_of_a_run(value: Object) -> bool:
    layout = layout_of(value)
    return is_of_a_framework(value, layout) or bool(body_keys(layout) and has_stopped(value, layout))


def _speaks_of_a_run(value: Object) -> bool:
    layout = layout_of(value)
    return (
        _is_of_a_run(value)
        or (_names_agent_and_call(layout) and is_from_a_chat_service(value, layout))
        or bool(layout.result and _MODEL.match(string(respelled(value).get("model"))))
        or any((held and is_jargon(key)) or _is_dialogue(held) for key, held in value.items())
    )


def _names_agent_and_call(layout: Layout) -> bool:
    return len(layout.session) > 1 and any("agent" in words_of(key) for key in layout.session)


def _is_unread_reply(data: Any, inside: list[Object]) -> bool:
    """Tell a chat service's reply that has a sentence or a failure somewhere in it, or an empty answer."""
    if not isinstance(data, dict):
        return False
    layout = layout_of(data)
    if layout.result and all(data[key] == "" for key in layout.result) and len(layout.unknown) <= 1:
        return True
    # The id of the conversation may be a few objects down.
    holders = [data] if business_fields(data, layout) else inside
    if not any(is_from_a_chat_service(each, layout_of(each)) for each in holders):
        return False
    return any(
        failure_in(each, layout_of(each)) or any(map(is_sentence, map(string, each.values())))
        for each in inside
    )


def _is_dialogue(lines: Any) -> bool:
    """Tell a list in which one line is a person's and another a model's, under whatever keys."""
    if not isinstance(lines, list):
        return False
    rows = [line.values() if isinstance(line, dict) else line for line in lines[: 2 * ENDS]]
    cells = [cell for row in rows if not isinstance(row, str) and isinstance(row, Iterable) for cell in row]
    cells += [cell for speaker in objects(cells) for cell in speaker.values()]
    texts = [cell for cell in cells if isinstance(cell, str)]
    speakers = {words_of(text)[-1:] for text in texts if " " not in text}
    has_both = all(any((name,) in speakers for name in side) for side in (PERSON, ASSISTANT))
    return has_both and any(map(is_sentence, texts))


def objects_in(data: Any, *, sampled: bool = False) -> Iterator[Object]:
    """Yield the objects at every depth of ``data``.

    :param sampled: Look only at the ends of a long table, whose rows are alike.
    """
    scope, pending = current_scope(), [data]
    while pending:
        scope.check()
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            item = list(item.values())
        elif are_people(objects(item[:ENDS])):
            continue
        if sampled and len(item) > _MOST_SAMPLED:
            item = item[:ENDS] + item[-ENDS:]
        inner = (from_repr(each) or encoded_run(each) if isinstance(each, str) else each for each in item)
        pending += [each for each in inner if isinstance(each, dict | list)]
