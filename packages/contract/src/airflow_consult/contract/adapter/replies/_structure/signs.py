"""Telling the record of a run, and the bookkeeping around an answer, from ordinary data."""

from typing import Any

from airflow_consult.contract.adapter.replies._answer import total_usage
from airflow_consult.contract.adapter.replies._content import content_of
from airflow_consult.contract.adapter.replies._failures import is_stop_reason
from airflow_consult.contract.adapter.replies._json import Object, objects, plain_name, respelled
from airflow_consult.contract.adapter.replies._reprs import CLASS
from airflow_consult.contract.adapter.replies._structure.keys import Keys, Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import (
    Kind,
    Span,
    is_signed_by_model,
    label_of,
    parse_label,
    role_of,
    status_of,
)
from airflow_consult.contract.adapter.replies._structure.words import is_trapping, words_of

REMARKS = ("message", "msg")
# A long list shows what it is at either end.
ENDS = 3
_DEEPEST = 6
_STEP_LISTS = ("trajectory", "intermediatesteps")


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
    own += [key for key in layout.usage if value[key] and not counts_tokens(value[key])]
    own += [key for key in layout.stop if isinstance(value[key], str) and not _is_stop(key, value[key])]
    own += [key for key in layout.error if type(value[key]) in (int, float) and value[key]]
    return own


def business_fields(value: Object, layout: Layout) -> list[str]:
    """Return the fields of its own that not even a chat service would have."""
    return [key for key in own_fields(value, layout) if key not in layout.unknown or not is_trapping(key)]


def sole_field(value: Object, layout: Layout) -> Keys:
    """Return the one key of an object that has only bookkeeping beside it, whatever its name."""
    if body_keys(layout):
        return ()
    # A "state" is usually a word and "turns" a count, but either may hold the run.
    holders = (key for key in (*layout.status, *layout.session) if isinstance(value[key], dict | list))
    fields = tuple(own_fields(value, layout)) or tuple(holders)
    return tuple(value) if len(value) == 1 else fields if len(fields) == 1 else ()


def chats_in_state(value: Object, layout: Layout) -> list[Any]:
    """Return the conversations that a state machine keeps in the state beside its result."""
    states = objects([value[key] for key in layout.status]) if layout.result else []
    return [state[key] for state in states for key in layout_of(state).history if _is_chat(state[key])]


def metadata_of(value: Object, layout: Layout) -> list[Object]:
    """Return the objects in which ``value`` may keep what it says about its run."""
    held = (value[key] for key in (*layout.meta, *layout.framework, *layout.error_detail))
    return objects([each[0] if isinstance(each, list) else each for each in held if each])


def is_of_a_call(value: Object, layout: Layout) -> bool:
    """Tell whether ``value`` has an id or a count that only a call to an agent would have."""
    return bool(layout.trace or layout.session) or any(counts_tokens(value[key]) for key in layout.usage)


def bare_reasons(value: Object, layout: Layout) -> list[str]:
    """Return the stop reasons under keys as vague as "reason", unless ``value`` may be a verdict."""
    if not (layout.unknown or layout.error_detail):
        return []
    has_output = any(plain_name(key) != "result" for key in layout.result)
    if not (has_output or label_of(value, layout).kind is Kind.CLOSING or is_of_a_call(value, layout)):
        return []
    fields = respelled(value)
    return [fields[name] for name in ("reason", "stop", "finish") if is_stop_reason(fields.get(name))]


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
    if _has_call_id(value, layout) and (layout.arguments or layout.result or layout.text or layout.tool_name):
        return True
    label, role = label_of(value, layout), role_of(value, layout)
    if label.is_telling or (layout.tool_name and (layout.arguments or layout.tool_id or "input" in value)):
        return True
    has_body = bool(layout.text or layout.parts or layout.piece)
    # An assistant with a salary, a department and no more than a "message" is a person.
    is_remark = not layout.parts and all(plain_name(key) in REMARKS for key in layout.text)
    is_person = role.is_assistant and is_remark and len(business_fields(value, layout)) > 2
    if has_body and (
        (role.is_assistant and not is_person) or any(value[key] in (None, []) for key in layout.tool_calls)
    ):
        return True
    # An audit log has entries by the "system" too, with types of its own.
    is_entry = label.kind is Kind.FOREIGN and content_of(value) is None
    if has_body and layout.role and role.kind in (Kind.NOTE, Kind.TOOL) and not is_entry:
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


def is_ticket(value: Object, layout: Layout) -> bool:
    """Tell a record with fields of its own and a chat between people, one of whom is an "agent"."""
    lines = [line for key in layout.history for line in objects(value[key])]
    if len(layout.unknown) < 2 or layout.result or is_of_a_call(value, layout):
        return False
    roles = {role_of(line, layout_of(line)).name for line in lines}
    unsigned = [{key: line[key] for key in line if key not in layout_of(line).role} for line in lines]
    return roles - {""} == {"agent"} and not shows_run(value | dict.fromkeys(layout.history, unsigned))


def opens_stream(frame: Any) -> bool:
    """Tell a frame that only a longer stream would open with."""
    if not isinstance(frame, dict):
        return False
    label = label_of(frame, layout_of(frame))
    # A "user" on its own is the type of an account.
    is_question = label.kind is Kind.PROMPT and label.span is Span.TURN
    return label.is_known and (label.kind is Kind.OPENING or is_question)


def shows_run(value: Any, depth: int = _DEEPEST, *, in_record: bool = False) -> bool:
    """Tell whether ``value``, or what it holds where a run would, has the signs of one.

    :param in_record: Its holder has fields of its own, so types such as "text" and "tool" show nothing.
    """
    if isinstance(value, list):
        ends = objects(value if len(value) <= 2 * ENDS else value[:ENDS] + value[-ENDS:])
        if are_people(ends):
            return False
        return any(shows_run(item, depth) for item in ends) or (not in_record and are_typed_events(ends))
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
    is_record = len(own_fields(value, layout)) > 1 and not is_of_a_call(value, layout)
    return depth > 0 and any(shows_run(value[key], depth - 1, in_record=is_record) for key in inner)


def is_filled(value: Any) -> bool:
    """Tell a list of calls from a setting or a count of them, or from an unset field that was printed."""
    return isinstance(value, list | dict | str) and bool(value) and value not in ("None", "null", "False")


def is_of_a_framework(value: Object, layout: Layout) -> bool:
    """Tell a step, or an agent's output with a framework's fields, wherever it may stand."""
    has_marks = layout.framework or (layout.structured and layout.speaker)
    return is_step(value, layout) or _is_tagged_step(value, layout) or bool(has_marks and body_keys(layout))


def _shows_run_itself(value: Object, layout: Layout) -> bool:
    return (
        is_of_a_framework(value, layout)
        or has_stopped(value, layout)
        or bool(layout.status and chats_in_state(value, layout))
        or any(counts_tokens(value[key]) for key in layout.usage)
        or bool(body_keys(layout) and "totaltokens" in map(plain_name, layout.session))
        or any(
            plain_name(key) in _STEP_LISTS and isinstance(value[key], list | dict) for key in layout.history
        )
    )


def _has_call_id(value: Object, layout: Layout) -> bool:
    names = {plain_name(key) for key in layout.tool_id if value[key]}
    # A call centre's records have a "call_id" too.
    if (layout.unknown or layout.speaker) and not (layout.arguments or layout.tool_name):
        names.discard("callid")
    return any(name.endswith(("callid", "useid")) for name in names)


def _is_tagged_step(value: Object, layout: Layout) -> bool:
    """Tell ``{"Assistant": {...}}`` or ``{"toolUseEvent": {...}}``, as a variant of a union is written."""
    if (
        len(layout.unknown) != 1
        or body_keys(layout)
        or not isinstance(body := value[layout.unknown[0]], dict)
    ):
        return False
    tag = layout.unknown[0]
    *about, last = words_of(tag) or ("",)
    is_event = last == "event" and any(parse_label(word).kind is Kind.TEXT for word in about)
    return (
        is_event
        or parse_label(str(tag)).is_telling
        or (tag == "Assistant" and bool(body_keys(layout_of(body))))
    )


def _is_chat(history: Any) -> bool:
    opening = objects(history[:ENDS]) if isinstance(history, list) else []
    return any(
        layout.role and body_keys(layout) and role_of(item, layout).is_known
        for item in opening
        if (layout := layout_of(item))
    )


def are_people(items: list[Object]) -> bool:
    """Tell a list of staff, which may have an assistant in it. A chat has one word for its model."""
    roles = {role_of(item, layout_of(item)) for item in items}
    return any(role.kind is Kind.FOREIGN for role in roles) or sum(role.is_assistant for role in roles) > 1


def are_typed_events(items: list[Object]) -> bool:
    layouts = list(map(layout_of, items))
    labels = list(map(label_of, items, layouts))
    kinds = {label.kind for label in labels}
    # A parcel's history has updates too.
    has_pieces = any(label.kind is Kind.PIECE and plain_name(label.name) != "update" for label in labels)
    is_of_a_model = has_pieces or (Kind.TEXT in kinds and kinds & {Kind.CLOSING, Kind.TOOL})
    return (
        bool(is_of_a_model) and min(kinds) > Kind.FOREIGN and len(items) > 1 and any(map(body_keys, layouts))
    )


def has_stopped(value: Object, layout: Layout) -> bool:
    if not layout.unknown:
        is_bare = layout.error_detail and layout.result and bare_reasons(value, layout)
        return bool(is_bare) or any(_is_stop(key, value[key]) for key in layout.stop)
    has_room = body_keys(layout) or len(layout.unknown) == 1
    return bool(has_room) and any(is_stop_reason(value[key]) for key in layout.stop)


def _is_stop(key: str, reason: Any) -> bool:
    """A train may have a ``stop_reason`` too, but only a model has a ``finish_reason``."""
    return plain_name(key) == "finishreason" or is_stop_reason(reason)


def counts_tokens(report: Any) -> bool:
    inner = [report[key] for key in layout_of(report).usage] if isinstance(report, dict) else []
    return total_usage(report if isinstance(report, list) else [report, *inner]) is not None
