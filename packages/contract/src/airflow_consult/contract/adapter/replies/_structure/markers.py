"""The marks by which an object says that its run failed, was blocked, was cut off or is waiting."""

from collections.abc import Iterator
from typing import Any

from airflow_consult.contract._errors import ManagedAgentError
from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._json import (
    Object,
    first,
    objects,
    plain_name,
    respelled,
    string,
)
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of, names_error
from airflow_consult.contract.adapter.replies._structure.labels import (
    Kind,
    Label,
    label_of,
    parse_label,
    role_of,
    status_of,
)
from airflow_consult.contract.adapter.replies._structure.signs import (
    bare_reasons,
    body_keys,
    business_fields,
    is_filled,
    is_of_a_call,
    metadata_of,
    own_fields,
    shows_run,
)
from airflow_consult.contract.adapter.replies._structure.statements import flagged_error, stated_error
from airflow_consult.contract.adapter.replies._structure.words import is_about_the_run, words_of

_EXCEPTIONS = ("Error", "Exception")
_OF_A_PAUSE = frozenset({"approval", "interrupt", "resume", "checkpoint"})
_ALL_IS_WELL = ("0", "200", "ok", "success")
_IF_DATA = 'If this reply is the agent\'s verdict on something else, bind it with reply_format="json".'


def stop_reasons(value: Object, layout: Layout) -> Iterator[str]:
    """Yield why the model stopped, wherever ``value`` or its metadata says so."""
    for key in layout.stop:
        reason = value[key]
        for each in reason[-1:] if isinstance(reason, list) else [reason]:
            yield from filter(None, map(string, each.values() if isinstance(each, dict) else [each]))
    yield from bare_reasons(value, layout)
    for meta in metadata_of(value, layout):
        inner = layout_of(meta)
        yield from stop_reasons(meta, inner)
        if failures.is_stop_reason(reason := respelled(meta).get("reason")):
            yield str(reason)
        # A vendor may keep its part of the metadata under its own name.
        for part in objects([meta[key] for key in inner.unknown]):
            yield from stop_reasons(part, layout_of(part))


def failure_in(value: Object, layout: Layout) -> ManagedAgentError | None:
    """Return the failure that ``value`` marks, where it is known to be about the agent's run."""
    label = max(label_of(value, layout), status_of(value, layout))
    if label.kind is Kind.WAITING or any(
        value[key] is True or is_filled(value[key]) for key in layout.waiting
    ):
        return failures.waiting()
    if label.kind is Kind.BLOCKED:
        # A safety rule says why it blocks. A task that is merely "blocked" cannot go on by itself.
        says_why = any(value[key] for key in (*body_keys(layout), *layout.error_detail))
        is_stuck = plain_name(label.name) == "blocked" and layout.result and not says_why
        return failures.waiting("help") if is_stuck else failures.blocked(label.name)
    for key in layout.alarm:
        if value[key] is True or is_filled(value[key]):
            return flagged_error(key)
    for key in layout.ominous:
        if value[key] is True or (is_filled(value[key]) and names_error(key)):
            return flagged_error(key, value[key])
    stopped = next(filter(None, map(failures.stop_failure, stop_reasons(value, layout))), None)
    if label.kind is Kind.FAILURE or _states_error(value, layout):
        is_vague = stopped is None or plain_name(next(stop_reasons(value, layout))) == "error"
        return stated_error(value, layout) if is_vague else stopped
    return stopped or _failure_beside(value, layout)


def _failure_beside(value: Object, layout: Layout) -> ManagedAgentError | None:
    """Return the failure that a run marks in its metadata, or in a field that the walk does not enter."""
    fields = {key: value[key] for key in (*layout.unknown, *layout.status)}
    for key, field in fields.items():
        if not is_about_the_run(key):
            continue
        if isinstance(field, dict) and (failure := failure_in(field, layout_of(field))):
            return failure
        if isinstance(field, str) and parse_label(field[:80]).kind is Kind.BLOCKED:
            return failures.blocked(field[:80])
    others = objects(list(fields.values()))
    if not ((layout.meta or others) and (is_of_a_call(value, layout) or shows_run(value, depth=1))):
        return None
    for meta in metadata_of(value, layout) if layout.meta else ():
        if _states_error(meta, inner := layout_of(meta)):
            return stated_error(meta, inner)
    reasons = (reason for other in others for reason in stop_reasons(other, layout_of(other)))
    return next(filter(None, map(failures.stop_failure, reasons)), None)


def error_in(value: Any, *, vouched_for: bool = False) -> ManagedAgentError | None:
    """Return the failure that ``value`` is, unless it is a record about something else that failed.

    :param vouched_for: The envelope around ``value`` says that the call went well.
    """
    if not isinstance(value, dict):
        return None
    layout = layout_of(value)
    if not may_mark_failure(value, layout) or is_tool_step(value, layout):
        return None
    if not vouched_for and _is_servers_error(value, layout):
        return stated_error(value, layout)
    if (failure := failure_in(value, layout)) is None:
        return None
    if shows_run(value):
        return failure
    own = [key for key in (*own_fields(value, layout), *layout.reasoning) if value[key] is not None]
    own += [key for key in layout.history if objects(value[key])]
    if not _is_about_the_call(value, layout, own, vouched_for):
        return None
    if failure.remedy == failures.SEE_LOGS:
        failure.remedy = f"{failures.SEE_LOGS} {_IF_DATA}"
    return failure


def may_mark_failure(value: Object, layout: Layout) -> bool:
    """Rule out most frames at a glance."""
    return bool(
        layout.status
        or layout.error
        or layout.error_name
        or layout.code
        or layout.success
        or layout.stop
        or layout.alarm
        or layout.ominous
        or (layout.unknown and (layout.role or layout.session or layout.usage))
        or any(map(is_about_the_run, layout.unknown))
        or layout.waiting
        or layout.meta
        or layout.error_detail
        or any(string(value[key]).endswith(_EXCEPTIONS) for key in layout.id)
        or (layout.label and label_of(value, layout).kind >= Kind.FAILURE)
    )


def is_tool_step(value: Object, layout: Layout) -> bool:
    """Tell a call to a tool or its result, whose failure the agent may yet recover from."""
    label = max(label_of(value, layout), role_of(value, layout), status_of(value, layout))
    if label.kind >= Kind.TOOL:
        return label.kind is Kind.TOOL
    if any(is_filled(value[key]) for key in layout.tool_id):
        return True
    if any(is_filled(value[key]) for key in layout.tool_name):
        # An envelope may name the tool that its answer came from.
        return all(plain_name(key) in ("result", "output") for key in layout.result)
    is_named = label.kind is Kind.FOREIGN or "name" in map(plain_name, layout.id)
    return is_named and any(
        key in layout.arguments or (plain_name(key) == "input" and isinstance(value[key], dict))
        for key in (*layout.arguments, *layout.bookkeeping)
    )


def _is_servers_error(value: Object, layout: Layout) -> bool:
    """Tell the forms in which web frameworks state an error without a key of that name."""
    fields = respelled(value)
    if len(layout.unknown) > 2:
        return False
    if layout.text and _is_exception(string(first(fields, "name", "classname")).rpartition(".")[2]):
        return True
    code = first(fields, "status", "code")
    has_code = type(code) is int and code not in (0, 200)
    if "data" in fields and not fields["data"]:
        return bool(objects(fields.get("errors")) or (has_code and layout.text))
    is_bare = layout.trace and layout.text and not (layout.result or layout.wrapper or layout.unknown)
    if is_bare and str(fields.get("code") or 0).lower() not in _ALL_IS_WELL:
        return True
    if "detail" in fields:
        is_alone = not (layout.unknown or layout.id or layout.label or layout.status or body_keys(layout))
        # RFC 9457's problem details have a title and a status too.
        return is_alone or ("title" in fields and has_code and code >= 400)
    return False


def _is_exception(name: str) -> bool:
    return name.endswith(_EXCEPTIONS) and name.isidentifier()


def _is_about_the_call(value: Object, layout: Layout, own: list[str], vouched_for: bool) -> bool:
    """Weigh how plainly ``value`` says "error" against how much else it has to say."""
    label = max(label_of(value, layout), status_of(value, layout))
    has_error = any(_is_error(key, value[key]) for key in layout.error)
    # A record of a failure has no place for an answer.
    if has_error and layout.result and not any(value[key] for key in layout.result):
        return len(business_fields(value, layout)) <= 1
    if _is_plainly_an_error(value, layout, label, has_error):
        return len(own) <= 1 or is_of_a_call(value, layout)
    if vouched_for and not has_error:
        return False
    if is_of_a_call(value, layout):
        return len(own) <= 1
    # An order may await approval too, but then it has more to show than the id by which to resume.
    if label.kind is Kind.WAITING and (others := [*own, *layout.id]):
        return all(_OF_A_PAUSE.intersection(words_of(key)) for key in others)
    # Orders are cancelled and jobs fail, so a status beside any other field is a record's.
    if label.kind >= Kind.FAILURE or not has_error:
        return not (own or layout.id or layout.incidental or layout.history or layout.choices or layout.parts)
    return not own or (len(own) == 1 and _is_tag(value[own[0]]))


def _is_plainly_an_error(value: Object, layout: Layout, label: Label, has_error: bool) -> bool:
    return (
        (label.kind is Kind.FAILURE and plain_name(label.name).endswith(("error", "exception")))
        or (has_error and any(isinstance(value[key], bool | dict) for key in layout.error if value[key]))
        or (has_error and any(value[key] is False for key in layout.success))
        or (has_error and any(value[key] for key in layout.error_name))
    )


def _is_tag(value: Any) -> bool:
    return not isinstance(value, list | dict) and " " not in string(value)


def _is_error(key: str, said: Any) -> bool:
    # A list of errors is what a checker finds; a run that has one also says that it failed.
    if plain_name(key).endswith("errors"):
        return False
    # Languages without a null send an error that did not happen with every field at zero.
    if isinstance(said, dict):
        return any(said.values())
    return said is True or (is_filled(said) and string(said).lower() not in _ALL_IS_WELL)


def _states_error(value: Object, layout: Layout) -> bool:
    if any(_is_error(key, value[key]) for key in layout.error) or any(
        value[key] for key in layout.error_name
    ):
        return True
    codes = (value[key] for key in (*layout.code, *layout.status))
    failed = any(value[key] is False for key in layout.success) or any(
        type(code) is int and 400 <= code < 600 for code in codes
    )
    return failed and bool(layout.text or layout.result or layout.error_detail or layout.wrapper)
