"""Taking a frame apart, and telling the run of each step in it."""

from typing import Any, NamedTuple

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._body import until_deadline
from airflow_consult.contract.adapter.replies._json import Object, dig, objects, plain_name, respelled, string
from airflow_consult.contract.adapter.replies._reasoning import revived
from airflow_consult.contract.adapter.replies._reprs import from_repr
from airflow_consult.contract.adapter.replies._structure.envelopes import REMARKS, envelope_of
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import (
    UNLABELLED,
    Kind,
    Label,
    Span,
    label_of,
    parse_label,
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
from airflow_consult.contract.adapter.replies._structure.run import Run
from airflow_consult.contract.adapter.replies._structure.signs import (
    body_keys,
    encoded_run,
    is_filled,
    metadata_of,
    own_fields,
    shows_run,
    sole_field,
)
from airflow_consult.contract.adapter.replies._structure.turns import Channel, Form

_FORMS = {Kind.PIECE: Form.PIECE, Kind.OPENING: Form.OPENING, Kind.CLOSING: Form.PART, Kind.TEXT: Form.TYPED}


class Place(NamedTuple):
    """Where in a frame the walk is, and what the objects around it have said.

    :param is_listed: It is inside one item of a history, and so whole.
    :param is_past: A later item of that history follows, so a failure here was overcome.
    """

    path: tuple[str | int, ...] = ()
    label: Label = UNLABELLED
    is_assistant: bool = False
    speaker: Object | None = None
    is_listed: bool = False
    is_past: bool = False

    def at(self, step: str | int) -> "Place":
        return Place((*self.path, step), *self[1:])

    @property
    def closes_run(self) -> bool:
        return self.label.kind is Kind.CLOSING and self.label.span is not Span.PART


def walk(run: Run, value: Any, place: Place) -> None:
    value = revived(value)
    if isinstance(value, list) and not place.is_listed and not place.is_assistant and _are_frames(value):
        _walk_frames(run, value)
    elif isinstance(value, list):
        _walk_list(run, value, place)
    elif isinstance(value, dict):
        layout = layout_of(value)
        label = _label(value, layout, place)
        role = role_of(value, layout)
        if not _is_aside(run, value, layout, max(label, role), place):
            _walk_object(run, value, layout, _entered(value, layout, label, role, place))


def _label(value: Object, layout: Layout, place: Place) -> Label:
    label = label_of(value, layout)
    if plain_name(label.name) == "success":
        return label._replace(kind=Kind.CLOSING)
    if label.kind is Kind.NONE and not place.path and not layout.role:
        status = status_of(value, layout)
        if status.kind in (Kind.NOTE, Kind.OPENING) and not (layout.piece or layout.history):
            return status._replace(kind=Kind.NOTE)
        if status.kind in (Kind.CLOSING, Kind.REASONING, Kind.PIECE):
            return status
    return label


def _is_aside(run: Run, value: Object, layout: Layout, label: Label, place: Place) -> bool:
    """Tell the run of an object that holds nothing of the answer, if ``value`` is one."""
    if label.kind is Kind.RESUMED:
        run.wait = None
    elif label.kind is Kind.WAITING:
        run.wait = failures.waiting()
    elif is_tool_step(value, layout):
        run.call_tool(tool_name(value))
        if status_of(value, layout).kind is Kind.WAITING and not place.is_past:
            run.wait = failures.waiting()
    elif label.kind is Kind.PROMPT:
        if _holds_tool_step(value, layout):
            run.call_tool()
        elif body_keys(layout):
            run.begin_turn()
    elif label.kind is Kind.NOTE:
        _note(run, value, layout, label, place)
    elif label.kind is Kind.REASONING or any(value[key] is True for key in layout.reasoning):
        # Some frameworks name the tool in the thought that leads to it.
        _note_usage(run, value, layout, place)
    else:
        if may_mark_failure(value, layout) and not place.is_past:
            run.fail(failure_in(value, layout))
        return label.kind >= Kind.FAILURE
    return True


def _note(run: Run, value: Object, layout: Layout, label: Label, place: Place) -> None:
    if not place.is_past:
        run.fail(error_in(value))
    for each in (value, *objects([value[key] for key in layout.wrapper])):
        _note_usage(run, each, layout_of(each), place)
    if plain_name(string(value.get("subtype"))) == "init":
        run.open(Span.RUN)
    if run.progress and "system" not in label.name.lower():
        said = (string(value[key]) for key in (*layout.text, *layout.wrapper, *layout.status))
        if text := next(filter(None, said), ""):
            run.progress.status(text)


def _entered(value: Object, layout: Layout, label: Label, role: Label, place: Place) -> Place:
    """Return the place inside ``value``. Its own label counts, unless it says less than the one around it."""
    outer = place.label
    if any(value[key] is True for key in (*layout.partial, *layout.piece)):
        label = Label(Kind.PIECE)
    elif (
        label.kind is Kind.NONE
        or (label.kind <= Kind.TEXT < outer.kind and not layout.role)
        or (label.kind is Kind.TEXT and outer.kind is Kind.CLOSING and outer.span is not Span.PART)
    ):
        label = outer
    names = (*layout.speaker, *layout.message_id, *(layout.id if layout.role else ()))
    speaker = {key: value[key] for key in names if isinstance(value[key], str)}
    for meta in metadata_of(value, layout):
        if call_id := string(respelled(meta).get("id")):
            speaker["call"] = call_id
    is_assistant = place.is_assistant or role.is_assistant or label.is_assistant
    return Place(place.path, label, is_assistant, speaker or place.speaker, place.is_listed, place.is_past)


def _walk_object(run: Run, value: Object, layout: Layout, place: Place) -> None:
    own_label = label_of(value, layout)
    if own_label.kind is Kind.OPENING and not place.is_listed:
        run.open(own_label.span)
        if own_label.span is not Span.PART:
            run.end_turn()
    # The text beside a history sums it up.
    sums_up = any(isinstance(value[key], list | dict) and value[key] for key in layout.history)
    for key in layout.history:
        if message := _models_message(value, key, layout):
            walk(run, message, _as_typed(place.at(key).at(0))._replace(is_assistant=True))
        # Beside fields of its own, an object's "history" is only what came before them.
        elif not (plain_name(key).endswith("history") and layout.unknown):
            _walk_history(run, value[key], place.at(key))
    for key in layout.choices:
        _walk_choices(run, value[key], _as_typed(place.at(key)))
    for key in (*layout.label, *layout.wrapper, *layout.parts, *layout.piece, *layout.text, *layout.result):
        _walk_field(run, value, key, layout, place, sums_up)
    for key in sole_field(value, layout) if layout.unknown or layout.status else ():
        _walk_tagged(run, key, value[key], place)
    _finish_object(run, value, layout, place, sums_up)
    if own_label.kind is Kind.CLOSING:
        run.close(own_label.span)
    elif own_label.span is Span.TURN and place.label.kind is Kind.CLOSING:
        run.end_turn()


def _models_message(response: Object, key: str, layout: Layout) -> Object | None:
    """Return the one message of a response that has a stop reason. It is no history, and may be a piece."""
    match response[key]:
        case [dict() as message] if any(stop_reasons(response, layout)):
            inner = layout_of(message)
            # A framework may give the model's message the role of the prompt that set it up.
            if inner.role and role_of(message, inner).kind in (Kind.TEXT, Kind.NOTE):
                return message | dict.fromkeys(inner.role, "assistant")
    return None


def _walk_choices(run: Run, choices: Any, place: Place) -> None:
    """Walk the first of a model's alternatives."""
    match choices:
        case [dict() as choice, *_] if not choice.get("index"):
            walk(run, choice, place.at(0))
        case [str() as text]:
            run.conclude(text)
        case [list() as inner]:
            _walk_choices(run, inner, place.at(0))
        case dict() if shows_run(choices):
            walk(run, choices, place)


def _walk_tagged(run: Run, key: str, body: Any, place: Place) -> None:
    """Walk ``{key: body}``, whose one key is its label or a name that the author chose."""
    if isinstance(body, dict) and parse_label(str(key)[:80]).is_known and not layout_of(body).label:
        walk(run, {**body, "type": key}, place.at(key))
    elif shows_run(body):
        walk(run, body, place.at(key))


def _walk_field(run: Run, value: Object, key: str, layout: Layout, place: Place, sums_up: bool) -> None:
    said = value[key]
    if not said and said != 0:
        return
    inner = place.at(key)
    if key in layout.piece and place.label.kind <= Kind.TEXT:
        inner = inner._replace(label=Label(Kind.PIECE, place.label.name))
    is_result = key in layout.result and inner.label.kind is not Kind.PIECE
    is_final = (is_result or sums_up or place.closes_run) and place.label.kind is not Kind.OPENING
    if isinstance(said, str) and key not in layout.label:
        if key in layout.wrapper and plain_name(key) == "body" and layout.unknown:
            return
        if is_final and shows_run(printed := from_repr(said)):
            walk(run, printed, inner)
        elif not place.is_assistant and (encoded := encoded_run(said)):
            walk(run, encoded, place.at(key))
        elif place.label.kind is not Kind.FOREIGN or place.is_assistant or sums_up or layout.stop:
            _see_text(run, said, inner, is_final=is_final, is_result=is_result, sums_up=sums_up)
    elif isinstance(said, dict | list):
        is_data = key in layout.result or (key in layout.text + layout.wrapper and place.closes_run)
        is_data = is_data or (sums_up and key in layout.text)
        is_blocks = isinstance(said, list) and layout.role
        if is_final and is_data and not is_blocks and not _leads_to_text(said):
            is_beside_text = key in layout.wrapper and run.turn.texts
            if place.label.kind is not Kind.FOREIGN and not is_beside_text and not _is_bookkeeping(said):
                run.conclude(said)
        else:
            walk(run, said, inner._replace(label=parse_label("final")) if sums_up else inner)
    elif is_result and (sums_up or place.closes_run or not place.path):
        run.conclude(said)


def _leads_to_text(value: Any) -> bool:
    if isinstance(value, list):
        return shows_run(value) or all(map(is_text_block, value))
    return bool(shows_run(value) or envelope_of(value) or error_in(value) or is_text_block(value))


def _is_bookkeeping(value: Any) -> bool:
    if not isinstance(value, dict):
        return False
    layout = layout_of(value)
    is_of_call = layout.bookkeeping or layout.session or layout.trace
    return bool(is_of_call) and not (own_fields(value, layout) or body_keys(layout))


def _see_text(run: Run, text: str, place: Place, *, is_final: bool, is_result: bool, sums_up: bool) -> None:
    label = place.label
    if label.kind is Kind.OPENING and label.span is not Span.PART and not place.is_assistant:
        return
    if place.closes_run and not sums_up and not place.is_assistant and _is_remark(text, place):
        run.remark = text
    elif is_final and (sums_up or place.closes_run) and not (place.is_listed and place.is_assistant):
        run.conclude(text)
    else:
        form = _FORMS.get(label.kind, Form.TYPED if place.is_assistant or place.is_listed else Form.BARE)
        run.say(text, Channel(form, label.name, place.path, is_result), place.speaker)


def _is_remark(text: str, place: Place) -> bool:
    """Tell the "Done" of a closing frame from the answer."""
    is_named_answer = any(word in place.label.name.lower() for word in ("final", "result"))
    says_done = parse_label(text[:80]).kind is Kind.CLOSING
    return not is_named_answer and (says_done or plain_name(place.path[-1]) in (*REMARKS, "data"))


def _finish_object(run: Run, value: Object, layout: Layout, place: Place, sums_up: bool) -> None:
    """Tell the run what follows an object's text: its tool calls, why it stopped, its data and its cost."""
    reasons = list(stop_reasons(value, layout))
    _note_usage(run, value, layout, place)
    # In a closing result, tool calls have been made. In a message, they are still to be made.
    looks_back = sums_up or place.closes_run or reasons or any(value[key] for key in layout.result)
    if layout.role or not looks_back or (place.is_assistant and not sums_up):
        for key in layout.tool_calls:
            if is_filled(calls := value[key]) and (layout.role or not _have_results(calls)):
                for call in calls if isinstance(calls, list) else [calls]:
                    run.call_tool(tool_name(call))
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
    if layout.role and place.is_assistant and (place.is_listed or value.get("status") == "completed"):
        run.end_message()
    if not place.path and status_of(value, layout).kind is Kind.NOTE:
        run.open(Span.TURN)
    for key in (*layout.structured, *layout.label):
        if (
            isinstance(value[key], dict | list)
            and value[key]
            and (key in layout.structured or key == "object")
        ):
            run.structured = value[key]


def _says_done(value: Object, layout: Layout) -> bool | None:
    for key in (*layout.done, *layout.partial):
        if isinstance(value[key], bool):
            return bool(value[key] == (key in layout.done))
    flags = (_says_done(meta, layout_of(meta)) for meta in metadata_of(value, layout))
    return next((flag for flag in flags if flag is not None), None)


def _have_results(calls: Any) -> bool:
    """Tell a list of the tools that were used from a list of those to call."""
    return any(
        call[key] is not None and plain_name(key).endswith(("result", "output"))
        for call in objects(calls)
        for key in call
    )


def _note_usage(run: Run, value: Object, layout: Layout, place: Place) -> None:
    # A history may be sent many times, so each sending is counted apart.
    where = (
        place.label.name,
        *filter(str.__instancecheck__, place.path),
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


def _walk_history(run: Run, history: Any, place: Place) -> None:
    if isinstance(history, list):
        if plain_name(place.path[-1]) == "events" and not place.is_listed:
            _walk_frames(run, history)
        elif objects(history):
            _walk_list(run, history, place._replace(label=UNLABELLED, is_assistant=False), is_history=True)
    elif isinstance(history, dict) and (shows_run(history) or envelope_of(history)):
        walk(run, history, place)


def _are_frames(items: list[Any]) -> bool:
    """Tell a stream that was gathered into a list from a list of messages or of blocks."""
    if len(items) < 2 or not isinstance(first := items[0], dict):
        return False
    layout = layout_of(first)
    is_chunk = (
        layout.choices
        or layout.piece
        or layout.done
        or any(name.endswith("index") for name in respelled(first))
    )
    is_event = isinstance(first.get("event"), str)
    return bool(is_chunk) or is_event or label_of(first, layout).kind in (Kind.PIECE, Kind.OPENING)


def _walk_frames(run: Run, frames: list[Any]) -> None:
    for frame in until_deadline(frames):
        run.frame_number += 1
        walk(run, frame, Place())


def _walk_list(run: Run, items: list[Any], place: Place, *, is_history: bool = False) -> None:
    """Walk the messages since the question, or the blocks of one message."""
    texts = []
    for position in until_deadline(range(_last_question(items), len(items))):
        item = items[position]
        if not is_history and (text := _block_text(item)) is not None:
            texts.append(text)
            continue
        if isinstance(item, dict) and (is_history or _is_message(item)):
            layout = layout_of(item)
            if label_of(item, layout).kind in (Kind.NONE, Kind.FOREIGN, Kind.TEXT) and _speaks(item, layout):
                run.begin_turn()
            is_past = place.is_past or position < len(items) - 1
            walk(run, item, Place((*place.path, position), is_listed=True, is_past=is_past))
        elif isinstance(item, dict):
            if is_tool_step(item, layout_of(item)) or layout_of(item).tool_calls:
                _say_blocks(run, texts, place)
            walk(run, item, place.at(position)._replace(label=UNLABELLED, is_assistant=False))
    _say_blocks(run, texts, place)


def _say_blocks(run: Run, texts: list[str], place: Place) -> None:
    if text := "".join(texts):
        is_final = place.closes_run and not place.is_assistant
        inner = place if not place.path else _as_typed(place)
        if place.closes_run and not is_final:
            run.begin_turn()
        _see_text(run, text, inner, is_final=is_final, is_result=False, sums_up=is_final)
    texts.clear()


def _as_typed(place: Place) -> Place:
    return place if place.label.kind >= Kind.TEXT else place._replace(label=Label(Kind.TEXT))


def _last_question(items: list[Any]) -> int:
    for position in reversed(range(len(items))):
        if isinstance(item := items[position], dict) and _is_message(item):
            layout = layout_of(item)
            is_prompt = max(label_of(item, layout), role_of(item, layout)).kind is Kind.PROMPT
            if is_prompt and not _holds_tool_step(item, layout):
                return position
    return 0


def _is_message(item: Object) -> bool:
    layout = layout_of(item)
    label = label_of(item, layout)
    return bool(layout.role or layout.stop) or (label.span is Span.TURN and label.kind is not Kind.OPENING)


def _speaks(item: Object, layout: Layout) -> bool:
    return any(item[key] for key in body_keys(layout)) and role_of(item, layout).kind <= Kind.TEXT


def is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and "type" in map(plain_name, block) and _block_text(block) is not None


def _block_text(block: Any) -> str | None:
    """Return the text of a block that is nothing but text, and ``None`` for any other item."""
    if not isinstance(block, dict):
        return block if isinstance(block, str) else None
    layout = layout_of(block)
    label = label_of(block, layout)
    if label.kind is not Kind.NONE and (label.kind > Kind.PIECE or "text" not in label.name.lower()):
        return None
    if layout.role or is_tool_step(block, layout) or any(block[key] for key in layout.reasoning):
        return None
    said = (block[key] for key in (*layout.text, *(layout.wrapper if label.kind else ())))
    texts = (dig(text, "value") if isinstance(text, dict) else text for text in said)
    cited = [_block_text(each) or "" for each in objects(dig(block, "citationsContent", "content"))]
    return next((text for text in texts if isinstance(text, str)), "".join(cited) or None)


def _holds_tool_step(message: Object, layout: Layout) -> bool:
    blocks = [block for key in (*layout.text, *layout.parts) for block in objects(message[key])]
    return any(
        is_tool_step(block, inner) or any(block[key] for key in inner.tool_calls)
        for block in blocks
        if (inner := layout_of(block))
    )


def tool_name(step: Any, depth: int = 2) -> str:
    """Return the name of the tool in a call, wherever the framework puts it."""
    if not isinstance(step, dict):
        return ""
    layout = layout_of(step)
    own = [key for key in layout.id if plain_name(key) == "name"]
    inner = (*layout.tool_name, *layout.tool_calls, *layout.wrapper, *layout.parts, "function", "start")
    names = [
        *(string(step[key]) for key in layout.tool_name),
        *(tool_name(step.get(key), depth - 1) for key in inner if depth),
        *(string(step[key]) for key in own),
    ]
    return next(filter(None, names), "")
