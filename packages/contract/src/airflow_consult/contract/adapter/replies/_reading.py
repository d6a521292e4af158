"""From decoded values and frames to the answer."""

from collections.abc import Callable, Iterable
from dataclasses import replace
from typing import Any

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._custom_streams import assemble
from airflow_consult.contract.adapter.replies._envelopes import ANSWER_KEYS, envelope_key, with_bookkeeping
from airflow_consult.contract.adapter.replies._failures import no_answer, too_deep
from airflow_consult.contract.adapter.replies._frames import unwrapped
from airflow_consult.contract.adapter.replies._frameworks import framework_of, openai_responses
from airflow_consult.contract.adapter.replies._json import Object, data_in, dig, objects, string
from airflow_consult.contract.adapter.replies._reasoning import data_answer, without_inline_reasoning
from airflow_consult.contract.adapter.replies._reprs import from_repr, without_classes
from airflow_consult.contract.adapter.replies._stated_errors import error_in

_FORMATS = ("json", "text", "a2a", "ag_ui")


def check_reply_format(name: str) -> str:
    """Return ``name`` if it is a ``reply_format``."""
    if name not in _FORMATS:
        raise ValueError(f"reply_format must be one of {', '.join(_FORMATS)}, not {name!r}.")
    return name


def read_value(value: Any, *, text_key: str | None = None, reply_format: str | None = None) -> Answer:
    """Find the answer in a reply that is already decoded.

    :param text_key: The field that holds the answer; ``a.b`` names one inside another.
    """
    if reply_format in ("json", "text"):
        return _answer(lambda raw, key: _narrowed(data_answer(raw), key), value, text_key)
    return _answer(_from_value, value, text_key)


def read_frames(
    frames: Iterable[Any], *, text_key: str | None = None, reply_format: str | None = None
) -> Answer:
    """Find the answer in a stream whose frames are already decoded."""
    if reply_format in ("json", "text"):
        rows = list(frames)
        whole = "".join(map(string, rows)) if reply_format == "text" else rows[0] if len(rows) == 1 else rows
        return replace(read_value(whole, text_key=text_key, reply_format=reply_format), raw=rows)
    return _answer(_from_frames, list(frames), text_key)


def read_text(text: str) -> Answer:
    """Make an answer of what is known to be a model's final text, and so is no envelope or error."""
    return _answer(lambda raw, _: Answer(raw), text, None)


def read_openai_response(response: Object) -> Answer:
    """Find the answer in what is known to be a response of OpenAI's Responses protocol."""
    return _answer(lambda raw, _: openai_responses.read_one(raw), response, None)


def _answer(read: Callable[[Any, str | None], Answer], raw: Any, text_key: str | None) -> Answer:
    try:
        found = read(raw, text_key)
    except RecursionError:
        raise too_deep() from None
    text = without_inline_reasoning(found.text)
    if not text or text.isspace():
        raise no_answer()
    if not text.isascii():
        text = text.encode(errors="replace").decode()
    structured = data_in(text) if found.structured is None else found.structured
    return Answer(text, raw, structured, found.usage, found.trace_ref)


def _from_frames(frames: list[Any], text_key: str | None) -> Answer:
    if not frames:
        raise no_answer()
    for frame in frames:
        if failure := error_in(frame):
            raise failure
    if framework := framework_of(frames):
        return _narrowed(framework.read(frames), text_key)
    if (inner := unwrapped(frames)) is not frames:
        return _from_frames(inner, text_key)
    keyed = [frame for frame in objects(frames) if _field(frame, text_key) is not None] if text_key else []
    if len(keyed) == 1:
        return _from_value(keyed[0], text_key)
    value, records, bookkeeping = assemble(frames, text_key)
    answer = _from_value(value, None if keyed else text_key)
    if records and answer.structured is None:
        answer = replace(answer, structured=data_answer(records).structured)
    return with_bookkeeping(answer, bookkeeping)


def _from_value(value: Any, text_key: str | None) -> Answer:
    if isinstance(value, str):
        return _from_text(value, text_key)
    if failure := error_in(value):
        raise failure
    if text_key and isinstance(value, dict) and (chosen := _field(value, text_key)) is not None:
        answer = _from_value(chosen, None)
        if answer.structured is None:
            answer = replace(answer, structured=data_answer(value).structured)
        return with_bookkeeping(answer, value)
    if framework := framework_of([value]):
        return _narrowed(framework.read([value]), text_key)
    if isinstance(value, list) and (framework := framework_of(value[:1])):
        return _narrowed(framework.read(value), text_key)
    return _from_object(value, text_key) if isinstance(value, dict) else data_answer(value)


def _from_text(text: str, text_key: str | None) -> Answer:
    """Read text, which may be a reply that was encoded twice."""
    if data := data_in(text):
        answer = _from_value(data, text_key)
        if answer.structured == data and not text_key:
            return replace(answer, text=text)
        # What looks like an envelope may also be a model's structured output.
        if answer.structured is None and isinstance(data, dict) and answer.text in data.values():
            return replace(answer, structured=data_answer(data).structured)
        return answer
    if data := from_repr(text):
        answer = _from_value(data, text_key)
        if answer.structured != without_classes(data) or text_key:
            return answer
    return Answer(text)


def _from_object(value: Object, text_key: str | None) -> Answer:
    if not value:
        raise no_answer()
    key = envelope_key(value)
    if text_key and not (key and (isinstance(value[key], dict) or data_in(string(value[key])))):
        raise _missing(text_key, value)
    if key:
        return with_bookkeeping(_from_value(value[key], text_key), value)
    inner = {key: _from_value(value[key], None) for key in ANSWER_KEYS if framework_of([value.get(key)])}
    answer = data_answer(value | {key: each.text for key, each in inner.items()} if inner else value)
    for each in inner.values():
        answer = answer.of_run(each.usage, each.trace_ref)
    return with_bookkeeping(answer, value) if not value.keys().isdisjoint(ANSWER_KEYS) else answer


def _narrowed(answer: Answer, text_key: str | None) -> Answer:
    """Apply ``text_key`` to a framework's answer, if that has fields."""
    if not text_key:
        return answer
    data = answer.structured or data_in(answer.text)
    if not isinstance(data, dict):
        return answer
    if (chosen := _field(data, text_key)) is None:
        raise _missing(text_key, data)
    return replace(answer, text=data_answer(chosen).text, structured=data)


def _field(value: Object, text_key: str) -> Any:
    return value[text_key] if text_key in value else dig(value, *text_key.split("."))


def _missing(text_key: str, value: Object) -> ManagedAgentInvocationError:
    fields = ", ".join(repr(key) for key in list(value)[:20])
    return ManagedAgentInvocationError(
        f"The reply has nothing at text_key={text_key!r}; its fields are {fields}.",
        remedy="Name the field that holds the answer, or leave text_key out.",
    )
