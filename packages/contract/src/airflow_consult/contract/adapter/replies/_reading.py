"""From decoded values and frames to the answer."""

from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._complaints import complaint
from airflow_consult.contract.adapter.replies._custom_streams import assemble
from airflow_consult.contract.adapter.replies._envelopes import (
    STOP_KEYS,
    TRACE_KEYS,
    USAGE_KEYS,
    envelope_key,
)
from airflow_consult.contract.adapter.replies._failures import check_stop, no_answer, too_deep
from airflow_consult.contract.adapter.replies._frameworks import framework_of
from airflow_consult.contract.adapter.replies._json import data_in
from airflow_consult.contract.adapter.replies._private import public_data, without_inline_reasoning
from airflow_consult.contract.adapter.replies._shapes import first, string
from airflow_consult.contract.adapter.replies._usage import total_usage


def read_value(value: Any, *, text_key: str | None = None) -> Answer:
    """Find the answer in a reply that is already decoded."""
    try:
        return _finished(_value(value, text_key), raw=value)
    except RecursionError:
        raise too_deep() from None


def read_frames(frames: Iterable[Any], *, text_key: str | None = None) -> Answer:
    """Find the answer in a stream whose frames are already decoded."""
    raw = list(frames)
    if not raw:
        raise no_answer()
    for frame in raw:
        if failure := complaint(frame):
            raise failure
    if framework := framework_of(raw):
        return _finished(framework.read(raw), raw=raw)
    return _finished(_value(raw[0] if len(raw) == 1 else assemble(raw, text_key), text_key), raw=raw)


def _value(value: Any, text_key: str | None) -> Answer:
    if value is None:
        raise no_answer()
    if failure := complaint(value):
        raise failure
    if text_key and isinstance(value, dict) and text_key in value:
        return replace(_value(value[text_key], None), structured=value)
    frames = value if isinstance(value, list) else [value]
    if framework := framework_of(frames):
        return framework.read(frames)
    if isinstance(value, str):
        return Answer(value)
    if isinstance(value, dict) and (key := envelope_key(value)):
        check_stop(first(value, *STOP_KEYS))
        inner = _value(value[key], text_key)
        usage = total_usage([first(value, *USAGE_KEYS)]) or inner.usage
        return replace(inner, usage=usage, trace_ref=string(first(value, *TRACE_KEYS)) or inner.trace_ref)
    if text_key:
        raise ManagedAgentInvocationError(f"The reply has no {text_key!r}.", remedy="Check text_key.")
    text, data = public_data(value)
    return Answer(text, structured=data)


def _finished(found: Answer, *, raw: Any) -> Answer:
    text = without_inline_reasoning(found.text)
    if not text or text.isspace():
        raise no_answer()
    structured = data_in(text) if found.structured is None else found.structured
    return Answer(text, raw, structured, found.usage, found.trace_ref)
