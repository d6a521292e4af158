"""Telling the wrapping that an agent's own code puts around its answer from the answer's own fields."""

from typing import Any, NamedTuple

from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._json import Object, plain_name, string
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import Kind, label_of, status_of
from airflow_consult.contract.adapter.replies._structure.signs import (
    REMARKS,
    body_keys,
    business_fields,
    is_of_a_call,
    own_fields,
    says_all_is_well,
    shows_run,
)
from airflow_consult.contract.adapter.replies._structure.turns import is_sentence
from airflow_consult.contract.adapter.replies._structure.words import is_of_a_chat


class Envelope(NamedTuple):
    """Where an envelope has its answer, and whether it has a field of its own beside it."""

    key: str
    has_more: bool


def envelope_of(value: Object) -> Envelope | None:
    """Return where ``value`` holds the answer, if it holds little else."""
    layout = layout_of(value)
    is_vouched_for = is_of_a_call(value, layout) or says_all_is_well(value, layout)
    key = _answer_key(value, layout, is_vouched_for)
    if key is None or status_of(value, layout).kind in (Kind.NOTE, Kind.OPENING):
        return None
    is_result = key in layout.result
    # Beside a result, a message is a remark such as "Done".
    remarks = REMARKS if key not in layout.text and is_vouched_for else ()
    more = [
        other
        for other in fields_of_substance(
            value, layout, lenient=key not in layout.text or is_of_a_call(value, layout)
        )
        if other != key and value[other] != value[key] and plain_name(other) not in remarks
    ]
    if not more:
        return Envelope(key, has_more=False)
    # "approved" beside an amount is a field of a record, where a sentence is an answer.
    said = string(value[key]).strip()
    is_service = is_from_a_chat_service(value, layout) or (
        is_vouched_for and is_result and not business_fields(value, layout)
    )
    # With a name, it is a record of someone or something.
    ids = (other for other in layout.id if plain_name(other) != "name" or not value[other])
    if is_service and " " in said and set(more) <= {*layout.unknown, *ids}:
        return Envelope(key, has_more=True)
    if len(more) > 1 or more[0] in layout.result:
        return None
    if is_vouched_for:
        is_answer = (is_result and plain_name(key) != "result") or (
            " " in said and (is_result or is_of_a_call(value, layout))
        )
    else:
        is_aside = more[0] in layout.reasoning or not _makes_a_record(key, value[more[0]])
        is_answer = is_result and is_sentence(said) and is_aside
    return Envelope(key, has_more=True) if said and is_answer else None


def is_from_a_chat_service(value: Object, layout: Layout) -> bool:
    """Tell an object that has a call's id or token counts, and hardly a field that a business would add."""
    if not is_of_a_call(value, layout):
        return False
    own = business_fields(value, layout)
    # Builds and payments have the ids of runs and requests too, but not of conversations.
    marks = (*layout.session, *layout.trace, *(key for key in layout.usage if key not in own))
    return len(own) <= (1 if any(map(is_of_a_chat, marks)) else 0)


def fields_of_substance(value: Object, layout: Layout, *, lenient: bool) -> list[str]:
    """Return the keys that say something other than how the call went.

    :param lenient: Count as bookkeeping what any record may have too, such as a user's id or a date.
    """
    fields = [*own_fields(value, layout), *body_keys(layout), *layout.arguments]
    fields += [key for key in (*layout.reasoning, *layout.structured, *layout.tool_id) if value[key]]
    fields += [key for key in (*layout.error, *layout.error_detail, *layout.role) if value[key]]
    fields += [key for key in layout.code if plain_name(key) == "code" and not layout.wrapper]
    fields += [key for key in (*layout.alarm, *layout.waiting, *layout.tool_name) if value[key]]
    fields += [key for key in layout.success if value[key] is not True]
    if label_of(value, layout).kind >= Kind.NOTE:
        fields += layout.label
    if status_of(value, layout).kind >= Kind.PROMPT:
        fields += layout.status
    if not is_of_a_call(value, layout):
        fields += layout.id
    if not lenient:
        fields += [*layout.incidental, *(key for key in layout.meta if value[key])]
        fields += [key for key in layout.speaker if not plain_name(key).startswith(("agent", "node"))]
    return list(dict.fromkeys(fields))


def holds_only_bookkeeping(value: Object) -> bool:
    layout = layout_of(value)
    is_of_call = is_of_a_call(value, layout)
    status = status_of(value, layout)
    is_under_way = status.kind in (Kind.NOTE, Kind.OPENING)
    remarks = REMARKS if is_under_way else ()
    fields = fields_of_substance(value, layout, lenient=is_of_call or is_under_way)
    if any(plain_name(key) not in remarks and value[key] is not None for key in fields):
        return False
    return (
        is_of_call or status.is_known or label_of(value, layout).is_known or says_all_is_well(value, layout)
    )


def with_bookkeeping(answer: Answer, envelope: Object) -> Answer:
    """Add what ``envelope`` says about the run."""
    layout = layout_of(envelope)
    usage = next(filter(None, (total_usage([envelope[key]]) for key in layout.usage)), None)
    return answer.of_run(usage, next((envelope[key] for key in layout.trace), None))


def _makes_a_record(key: str, other: Any) -> bool:
    """Tell a question beside its answer, or a score beside its result, from an id or a list of sources."""
    return " " in string(other) or (
        isinstance(other, int | float) and plain_name(key) in ("answer", "result")
    )


def _answer_key(value: Object, layout: Layout, is_vouched_for: bool) -> str | None:
    said = [key for key in (*layout.result, *layout.text) if plain_name(key) != "raw"]
    is_remark = is_vouched_for and all(plain_name(key) in REMARKS for key in said)
    if (not said or is_remark) and (key := _wrapper_key(value, layout, is_vouched_for)):
        return key
    return next((key for key in said if value[key] is not None), said[0] if said else None)


def _wrapper_key(value: Object, layout: Layout, is_vouched_for: bool) -> str | None:
    # Rust's Result.
    if value.keys() == {"Ok"} and isinstance(value["Ok"], str | dict):
        return "Ok"
    for key in layout.wrapper:
        inner = value[key]
        if plain_name(key) == "body" and (layout.code or len(value) == 1):
            return key
        if plain_name(key).endswith("message") and isinstance(inner, str):
            return key
        if isinstance(inner, dict) and (is_vouched_for or len(value) == 1) and shows_run(inner):
            return key
        if is_vouched_for and isinstance(inner, dict) and envelope_of(inner):
            return key
        if (
            plain_name(key) == "data"
            and inner
            and (says_all_is_well(value, layout) or (is_vouched_for and string(inner)))
        ):
            return key
    return None
