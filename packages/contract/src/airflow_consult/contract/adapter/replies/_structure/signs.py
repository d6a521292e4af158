"""Telling the record of a run, and the bookkeeping around an answer, from ordinary data."""

from collections.abc import Iterator
from typing import Any

from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._failures import is_stop_reason, unreadable
from airflow_consult.contract.adapter.replies._json import Object, data_in, objects, plain_name, respelled
from airflow_consult.contract.adapter.replies._reasoning import data_answer
from airflow_consult.contract.adapter.replies._reprs import CLASS, from_repr
from airflow_consult.contract.adapter.replies._stepwise import as_json
from airflow_consult.contract.adapter.replies._structure.keys import Keys, Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import (
    Kind,
    Span,
    is_signed_by_model,
    label_of,
    role_of,
    status_of,
)

# A long list shows what it is at either end.
_ENDS = 3
_DEEPEST = 6
_STEP_LISTS = ("trajectory", "intermediatesteps")
_TELLING_WORDS = ("role", "reason", "tool", "function", "token", "thinking", "thought", "kwargs")


def body_keys(layout: Layout) -> Keys:
    """Return the keys that may hold what was said, or lead to it."""
    return (
        *layout.history,
        *layout.choices,
        *layout.wrapper,
        *layout.parts,
        *layout.piece,
        *layout.text,
        *layout.result,
    )


def own_fields(value: Object, layout: Layout) -> list[str]:
    """Return the keys that neither a run nor an envelope would have, or not with that value."""
    own = list(layout.unknown)
    if label_of(value, layout).kind is Kind.FOREIGN:
        own += [key for key in layout.label if key != CLASS]
    if role_of(value, layout).kind is Kind.FOREIGN:
        own += layout.role
    if status_of(value, layout).kind is Kind.FOREIGN:
        own += layout.status
    # Without token counts, "usage" may be a customer's usage.
    own += [key for key in layout.usage if value[key] and not _counts_tokens(value[key])]
    own += [key for key in layout.stop if isinstance(value[key], str) and not _is_stop(key, value[key])]
    own += [key for key in layout.error if type(value[key]) in (int, float) and value[key]]
    return own


def sole_field(value: Object, layout: Layout) -> Keys:
    """Return the one key of an object that has only bookkeeping beside it, whatever its name."""
    if body_keys(layout):
        return ()
    fields = (*own_fields(value, layout), *(key for key in layout.status if isinstance(value[key], dict)))
    return tuple(value) if len(value) == 1 else fields if len(fields) == 1 else ()


def metadata_of(value: Object, layout: Layout) -> list[Object]:
    """Return the objects in which ``value`` may keep what it says about its run."""
    held = (value[key] for key in (*layout.meta, *layout.framework, *layout.error_detail))
    return objects([each[0] if isinstance(each, list) else each for each in held if each])


def is_of_a_call(value: Object, layout: Layout) -> bool:
    """Tell whether ``value`` has an id or a count that only a call to an agent would have."""
    return bool(layout.trace or layout.session) or any(_counts_tokens(value[key]) for key in layout.usage)


def says_all_is_well(value: Object, layout: Layout) -> bool:
    return (
        status_of(value, layout).kind in (Kind.TEXT, Kind.CLOSING)
        or any(value[key] is True for key in layout.success)
        or any(value[key] == 200 for key in (*layout.status, *layout.code) if key != "code")
        or (bool(layout.wrapper) and respelled(value).get("code") in (0, 200))
    )


def is_step(value: Object, layout: Layout) -> bool:
    """Tell a message, a tool step or a typed event by its own fields."""
    if any(is_filled(value[key]) for key in layout.tool_calls):
        return True
    if any(value[key] and plain_name(key).endswith(("callid", "useid")) for key in layout.tool_id) and (
        layout.arguments or layout.result or layout.text or layout.tool_name
    ):
        return True
    label, role = label_of(value, layout), role_of(value, layout)
    if label.is_telling or (layout.tool_name and (layout.arguments or layout.tool_id or "input" in value)):
        return True
    has_body = bool(layout.text or layout.parts or layout.piece)
    if has_body and (role.is_assistant or any(value[key] in (None, []) for key in layout.tool_calls)):
        return True
    if has_body and layout.role and role.kind in (Kind.NOTE, Kind.TOOL):
        return True
    if has_body and is_signed_by_model(value, layout) and is_of_a_call(value, layout):
        return True
    if any(value[key] is True or isinstance(value[key], dict) for key in layout.reasoning):
        return has_body or len(value) == 1
    if not (label.is_known or (role.is_known and layout.role)):
        return False
    if is_of_a_call(value, layout) or (CLASS in value and label.kind is not Kind.FOREIGN):
        return True
    is_bare = not (layout.id and label.kind is not Kind.TOOL) and not own_fields(value, layout)
    is_private = label.kind in (Kind.REASONING, Kind.TOOL) or role.kind in (Kind.NOTE, Kind.TOOL)
    return (
        is_bare and is_private and (has_body or bool(layout.reasoning or layout.arguments or layout.result))
    )


def opens_stream(frame: Any) -> bool:
    """Tell a frame that only a longer stream would open with."""
    if not isinstance(frame, dict):
        return False
    label = label_of(frame, layout_of(frame))
    # A "user" on its own is the type of an account.
    is_question = label.kind is Kind.PROMPT and label.span is Span.TURN
    return label.is_known and (label.kind is Kind.OPENING or is_question)


def shows_run(value: Any, depth: int = _DEEPEST) -> bool:
    """Tell whether ``value``, or what it holds where a run would, has the signs of one."""
    if isinstance(value, list):
        ends = objects(value if len(value) <= 2 * _ENDS else value[:_ENDS] + value[-_ENDS:])
        if _are_people(ends):
            return False
        return any(shows_run(item, depth) for item in ends) or _are_typed_events(ends)
    if not isinstance(value, dict):
        return False
    layout = layout_of(value)
    if _shows_run_itself(value, layout):
        return True
    inner = (
        *body_keys(layout),
        *layout.meta,
        *layout.error_detail,
        *layout.label,
        *sole_field(value, layout),
    )
    return depth > 0 and any(shows_run(value[key], depth - 1) for key in inner)


def _hides_run(data: Any, text: str) -> bool:
    """Tell whether there is a message or a tool step anywhere in ``data``, whose JSON is ``text``."""
    # Searching the text is far quicker than walking the data, and most data has none of these words.
    lowered = text.lower()
    if not any(word in lowered for word in _TELLING_WORDS):
        return False
    return any(
        is_step(each, layout) or (body_keys(layout) and (layout.framework or _has_stopped(each, layout)))
        for each in _objects_in(data)
        if (layout := layout_of(each))
    )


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
        if layout.stop or layout.framework or any(_counts_tokens(each[key]) for key in layout.usage):
            return data
    return None


def is_filled(value: Any) -> bool:
    """Tell a list of calls from a setting or a count of them."""
    return isinstance(value, list | dict | str) and bool(value)


def _shows_run_itself(value: Object, layout: Layout) -> bool:
    return (
        is_step(value, layout)
        or _has_stopped(value, layout)
        or bool(layout.framework and body_keys(layout))
        or any(_counts_tokens(value[key]) for key in layout.usage)
        or any(
            plain_name(key) in _STEP_LISTS and isinstance(value[key], list | dict) for key in layout.history
        )
    )


def _are_people(items: list[Object]) -> bool:
    """Tell a list of staff, which may have an assistant in it. A chat has one word for its model."""
    roles = {role_of(item, layout_of(item)) for item in items}
    return any(role.kind is Kind.FOREIGN for role in roles) or sum(role.is_assistant for role in roles) > 1


def _are_typed_events(items: list[Object]) -> bool:
    layouts = list(map(layout_of, items))
    kinds = set(map(lambda item, layout: label_of(item, layout).kind, items, layouts))
    is_of_a_model = Kind.PIECE in kinds or (Kind.TEXT in kinds and kinds & {Kind.CLOSING, Kind.TOOL})
    return (
        bool(is_of_a_model) and min(kinds) > Kind.FOREIGN and len(items) > 1 and any(map(body_keys, layouts))
    )


def _has_stopped(value: Object, layout: Layout) -> bool:
    if not layout.unknown:
        return any(_is_stop(key, value[key]) for key in layout.stop)
    has_room = body_keys(layout) or len(layout.unknown) == 1
    return bool(has_room) and any(is_stop_reason(value[key]) for key in layout.stop)


def _is_stop(key: str, reason: Any) -> bool:
    """A train may have a ``stop_reason`` too, but only a model has a ``finish_reason``."""
    return plain_name(key) == "finishreason" or is_stop_reason(reason)


def _counts_tokens(report: Any) -> bool:
    return total_usage(report if isinstance(report, list) else [report]) is not None


def _objects_in(data: Any) -> Iterator[Object]:
    scope, pending = current_scope(), [data]
    while pending:
        scope.check()
        item = pending.pop()
        if isinstance(item, dict):
            yield item
            item = item.values()
        elif _are_people(objects(item[:_ENDS])):
            continue
        inner = (from_repr(each) or encoded_run(each) if isinstance(each, str) else each for each in item)
        pending += [each for each in inner if isinstance(each, dict | list)]
