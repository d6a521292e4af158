"""Telling the run of all but text: tool steps, pauses, failures, notes, stop reasons and tokens."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._json import (
    Object,
    data_in,
    first,
    objects,
    plain_name,
    respelled,
    string,
)
from airflow_consult.contract.adapter.replies._structure.envelopes import envelope_of
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import (
    Kind,
    Label,
    Span,
    label_of,
    role_of,
    status_of,
)
from airflow_consult.contract.adapter.replies._structure.markers import (
    error_in,
    failure_in,
    is_tool_step,
    may_mark_failure,
    stop_reasons,
)
from airflow_consult.contract.adapter.replies._structure.messages import holds_tool_step
from airflow_consult.contract.adapter.replies._structure.places import Place
from airflow_consult.contract.adapter.replies._structure.run import Run
from airflow_consult.contract.adapter.replies._structure.signs import (
    body_keys,
    is_filled,
    is_of_a_call,
    metadata_of,
)
from airflow_consult.contract.adapter.replies._structure.words import vocabulary, words_of

_HANDS_IN = vocabulary("final finish answer completion")
_ABOUT_HANDING_IN = _HANDS_IN | vocabulary("result response output submit attempt provide give task tool")


def see_aside(run: Run, value: Object, layout: Layout, label: Label, place: Place) -> bool:
    """Take in ``value`` if it holds nothing of the answer, and return whether that is so."""
    if label.kind is Kind.RESUMED:
        run.wait = None
    elif label.kind is Kind.WAITING:
        run.wait = failures.waiting()
    elif is_tool_step(value, layout):
        _see_tool(run, value, has_result=_is_tool_result(value, layout))
        if status_of(value, layout).kind is Kind.WAITING and not place.is_past:
            run.wait = failures.waiting()
    elif label.kind is Kind.PROMPT:
        if holds_tool_step(value, layout):
            run.call_tool(has_result=True)
        elif body_keys(layout):
            run.begin_turn()
            run.handed_in = None
    elif is_postscript(run, value, layout):
        # Unless the message before it was named as the answer, either may be.
        if "answer" not in words_of(run.turn.message_type):
            run.begin_turn()
    elif label.kind is Kind.NOTE:
        _note(run, value, layout, label, place)
    elif label.kind is Kind.REASONING or any(value[key] is True for key in layout.reasoning):
        _note_usage(run, value, layout, place)
    else:
        if may_mark_failure(value, layout) and not place.is_past:
            run.fail(failure_in(value, layout))
        return label.kind >= Kind.FAILURE
    return True


def is_postscript(run: Run, value: Object, layout: Layout) -> bool:
    """Tell a model's message of an unknown type that follows one of a known type."""
    return (
        bool(run.turn.message_type)
        and label_of(value, layout).kind is Kind.FOREIGN
        and role_of(value, layout).is_assistant
    )


def see_ending(run: Run, value: Object, layout: Layout, place: Place, sums_up: bool) -> None:
    """Tell the run what follows an object's text: its tool calls, why it stopped, its data and its cost."""
    if layout.role and run.turn.texts and (label := label_of(value, layout)).kind is Kind.TEXT:
        run.turn.message_type = label.name
    reasons = list(stop_reasons(value, layout))
    _note_usage(run, value, layout, place)
    # In a closing result, tool calls have been made. In a message, they are still to be made.
    looks_back = sums_up or place.closes_run or reasons or any(value[key] for key in layout.result)
    if layout.role or not looks_back or (place.is_assistant and not sums_up):
        unnamed = (key for key in layout.unknown if layout.role and _are_calls(value[key]))
        for key in (*layout.tool_calls, *unnamed):
            if is_filled(calls := value[key]) and (layout.role or not _have_results(calls)):
                for call in calls if isinstance(calls, list) else [calls]:
                    _see_tool(run, call, has_result=_names_result(key))
    is_piece = place.label.kind is Kind.PIECE or layout.piece
    is_done = _says_done(value, layout)
    if is_done is False:
        run.open(Span.TURN)
    elif is_done:
        run.close(Span.RUN)
    elif is_piece and layout.stop and not reasons and run.turn.texts and not place.is_listed:
        run.expect_stop()
    for reason in reasons:
        run.stop(reason)
    if not place.is_past and (endings := reasons or _unknown_statuses(value, layout, place)):
        run.doubt = next(filter(None, map(failures.unknown_ending, endings)), None)
    if layout.role and place.is_assistant and (place.is_listed or value.get("status") == "completed"):
        run.end_message()
    if not place.path and status_of(value, layout).kind is Kind.NOTE:
        run.open(Span.TURN)
    for data in (*(value[key] for key in layout.structured), value.get("object")):
        if data and isinstance(data, dict | list):
            run.structured = data


def _unknown_statuses(value: Object, layout: Layout, place: Place) -> list[str]:
    is_of_the_run = not place.path or place.closes_run or is_of_a_call(value, layout)
    if not is_of_the_run or status_of(value, layout).kind is not Kind.FOREIGN:
        return []
    return [value[key] for key in layout.status if isinstance(value[key], str)]


def _see_tool(run: Run, step: Any, *, has_result: bool) -> None:
    name, call = _tool_name(step), _call_in(step)
    run.call_tool(name, has_result=has_result)
    has_failed = isinstance(step, dict) and any(step[key] for key in layout_of(step).error)
    if _hands_in(name, call) and not has_failed:
        run.handed_in = _arguments(call) or run.handed_in
    elif has_failed or not has_result:
        run.handed_in = None


def _call_in(step: Any) -> Object:
    """Return the fields of the object that has the arguments, which is ``step`` or one in it."""
    if not isinstance(step, dict):
        return {}
    calls = (each for each in (step, *objects(list(step.values()))) if layout_of(each).arguments)
    return respelled(next(calls, step))


def _hands_in(name: str, call: Object) -> bool:
    """Tell a tool that takes the agent's answer, by its name or by its kind."""
    words = set(words_of(name))
    return call.get("toolkind") == "output" or (words <= _ABOUT_HANDING_IN and bool(words & _HANDS_IN))


def _arguments(call: Object) -> Any:
    """Return what a call passes to its tool, without a field such as "answer" around it."""
    given = first(call, "arguments", "args", "input")
    given = data_in(given) if isinstance(given, str) else given
    return given[envelope.key] if isinstance(given, dict) and (envelope := envelope_of(given)) else given


def _note(run: Run, value: Object, layout: Layout, label: Label, place: Place) -> None:
    for each in (value, *objects([value[key] for key in layout.wrapper])):
        if not place.is_past:
            run.fail(error_in(each))
        _note_usage(run, each, layout_of(each), place)
    if plain_name(string(value.get("subtype"))) == "init":
        run.open(Span.RUN)
    if run.progress and "system" not in label.name.lower():
        said = (string(value[key]) for key in (*layout.text, *layout.wrapper, *layout.status))
        if text := next(filter(None, said), ""):
            run.progress.status(text)


def _says_done(value: Object, layout: Layout) -> bool | None:
    for key in (*layout.done, *layout.partial):
        if isinstance(value[key], bool):
            return bool(value[key] == (key in layout.done))
    flags = (_says_done(meta, layout_of(meta)) for meta in metadata_of(value, layout))
    return next((flag for flag in flags if flag is not None), None)


def _are_calls(items: Any) -> bool:
    """Tell calls under a key that we do not know. The tools that are only on offer have descriptions."""
    return any(
        layout_of(item).arguments
        and is_tool_step(item, layout_of(item))
        and "description" not in respelled(item)
        for item in objects(items)
    )


def _have_results(calls: Any) -> bool:
    """Tell a list of the tools that were used from a list of those to call."""
    return any(call[key] is not None and _names_result(key) for call in objects(calls) for key in call)


def _is_tool_result(step: Object, layout: Layout) -> bool:
    return (
        role_of(step, layout).kind is Kind.TOOL
        or _names_result(label_of(step, layout).name)
        or _have_results([step])
    )


def _names_result(name: str) -> bool:
    return plain_name(name).removesuffix("s").endswith(("result", "output", "response", "return"))


def _note_usage(run: Run, value: Object, layout: Layout, place: Place) -> None:
    # A history may be sent many times, so each sending is counted apart.
    where = (
        place.label.name,
        *(step for step in place.path if isinstance(step, str)),
        place.is_listed and run.frame_number,
    )
    for key in layout.usage:
        if isinstance(value[key], dict):
            run.spend(value[key], (where, key))
    if layout.session:
        run.spend(value, where)
    for key in layout.meta:
        if isinstance(meta := value[key], dict):
            _note_usage(run, meta, layout_of(meta), place.at(key))
    if not place.is_past:
        names = layout.trace or (("id",) if layout.choices or layout.usage else ())
        run.trace_ref = next(filter(None, map(value.get, names)), run.trace_ref)


def _tool_name(step: Any, depth: int = 2) -> str:
    """Return the name of the tool in a call, wherever the framework puts it."""
    if not isinstance(step, dict):
        return ""
    layout = layout_of(step)
    own = [key for key in layout.id if plain_name(key) == "name"]
    inner = (*layout.tool_name, *layout.tool_calls, *layout.wrapper, *layout.parts, "function", "start")
    names = [
        *(string(step[key]) for key in layout.tool_name),
        *(_tool_name(step.get(key), depth - 1) for key in inner if depth),
        *(string(step[key]) for key in own),
    ]
    return next(filter(None, names), "")
