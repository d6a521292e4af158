"""Taking a frame apart, and telling the run of the text and the results in it."""

from typing import Any

from airflow_consult.contract.adapter.replies._body import until_deadline
from airflow_consult.contract.adapter.replies._failures import unreadable
from airflow_consult.contract.adapter.replies._json import Object, objects, plain_name
from airflow_consult.contract.adapter.replies._reasoning import revived
from airflow_consult.contract.adapter.replies._reprs import from_repr
from airflow_consult.contract.adapter.replies._structure.envelopes import envelope_of
from airflow_consult.contract.adapter.replies._structure.hidden import encoded_run, objects_in
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import (
    UNLABELLED,
    Kind,
    Label,
    Span,
    label_of,
    parse_label,
    role_of,
)
from airflow_consult.contract.adapter.replies._structure.markers import error_in, is_tool_step
from airflow_consult.contract.adapter.replies._structure.messages import (
    are_frames,
    block_data,
    block_text,
    has_words,
    is_message,
    is_text_block,
    is_unknown_block,
    last_question,
    models_message,
    oldest_first,
    speaks,
)
from airflow_consult.contract.adapter.replies._structure.places import Place, as_typed, entered, label_at
from airflow_consult.contract.adapter.replies._structure.run import Run
from airflow_consult.contract.adapter.replies._structure.signs import (
    REMARKS,
    body_keys,
    chats_in_state,
    metadata_of,
    own_fields,
    shows_run,
    sole_field,
)
from airflow_consult.contract.adapter.replies._structure.steps import is_postscript, see_aside, see_ending
from airflow_consult.contract.adapter.replies._structure.turns import Channel, Form

_FORMS = {Kind.PIECE: Form.PIECE, Kind.OPENING: Form.OPENING, Kind.CLOSING: Form.PART, Kind.TEXT: Form.TYPED}


def walk(run: Run, value: Any, place: Place) -> None:
    value = revived(value)
    if isinstance(value, list) and not place.is_listed and not place.is_assistant and are_frames(value):
        _walk_frames(run, value)
    elif isinstance(value, list):
        _walk_list(run, value, place)
    elif isinstance(value, dict):
        layout = layout_of(value)
        label = label_at(value, layout, place)
        role = role_of(value, layout)
        if not see_aside(run, value, layout, max(label, role), place):
            _walk_object(run, value, layout, entered(value, layout, label, role, place))


def _walk_object(run: Run, value: Object, layout: Layout, place: Place) -> None:
    own_label = label_of(value, layout)
    if own_label.kind is Kind.OPENING and not place.is_listed:
        run.open(own_label.span)
        if own_label.span is not Span.PART:
            run.end_turn()
    chats = chats_in_state(value, layout)
    for chat in chats:
        _walk_history(run, chat, place.at("state"))
    # The text beside a history sums it up.
    sums_up = bool(chats) or any(isinstance(value[key], list | dict) and value[key] for key in layout.history)
    # A trace without words, beside the conversation, tells of the same steps again.
    for key in sorted(layout.history, key=lambda key: has_words(value[key])):
        if message := models_message(value, key, layout):
            walk(run, message, as_typed(place.at(key).at(0))._replace(is_assistant=True))
        # Beside fields of its own, an object's "history" is only what came before them.
        elif not (plain_name(key).endswith("history") and layout.unknown):
            _walk_history(run, value[key], place.at(key))
    for key in layout.choices:
        _walk_choices(run, value[key], as_typed(place.at(key)))
    for key in (*layout.label, *layout.wrapper, *layout.parts, *layout.piece, *layout.text, *layout.result):
        _walk_field(run, value, key, layout, place, sums_up)
    for key in sole_field(value, layout) if layout.unknown or layout.status or layout.session else ():
        _walk_tagged(run, key, value[key], place)
    for meta in metadata_of(value, layout) if place.closes_run and not body_keys(layout) else ():
        for key in layout_of(meta).result:
            _walk_field(run, meta, key, layout_of(meta), place, sums_up)
    see_ending(run, value, layout, place, sums_up)
    if own_label.kind is Kind.CLOSING:
        run.close(own_label.span)
    elif own_label.span is Span.TURN and place.label.kind is Kind.CLOSING:
        run.end_turn()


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
        if _is_field_of_a_record(key, layout):
            return
        if is_final and shows_run(printed := from_repr(said)):
            walk(run, printed, inner)
        elif not place.is_assistant and (encoded := encoded_run(said)):
            walk(run, encoded, place.at(key))
        elif place.label.kind is not Kind.FOREIGN or place.is_assistant or sums_up or layout.stop:
            _see_text(run, said, inner, is_final=is_final, is_result=is_result, sums_up=sums_up)
        else:
            run.turn.overhear(said)
    elif isinstance(said, dict | list):
        if _may_be_data(said, key, layout, place, is_final, sums_up) and not _leads_to_text(said):
            is_beside_text = key in layout.wrapper and run.turn.texts
            if place.label.kind is not Kind.FOREIGN and not is_beside_text and not _is_bookkeeping(said):
                run.conclude(said)
        else:
            walk(run, said, inner._replace(label=parse_label("final")) if sums_up else inner)
    elif is_result and (sums_up or place.closes_run or not place.path):
        run.conclude(said)


def _is_field_of_a_record(key: str, layout: Layout) -> bool:
    """Beside fields of its own, a "body" is that of a letter or a car, and a "value" that of anything."""
    is_event = layout.label or layout.role
    return bool(layout.unknown) and plain_name(key) in (("body",) if is_event else ("body", "value"))


def _may_be_data(said: Any, key: str, layout: Layout, place: Place, is_final: bool, sums_up: bool) -> bool:
    """Tell whether ``said`` stands where structured output would: in a result, or as a message's content."""
    is_in_message = place.label.kind is Kind.TEXT and (place.is_listed or not place.path)
    if is_in_message and isinstance(said, dict) and plain_name(key) in ("content", "value"):
        return True
    if layout.role and place.is_assistant and plain_name(key) == "content" and _is_own_data(said):
        return True
    if not is_final or (isinstance(said, list) and layout.role):
        return False
    if key in layout.text:
        return sums_up or place.closes_run
    return key in layout.result or (key in layout.wrapper and place.closes_run)


def _is_own_data(value: Any) -> bool:
    """Tell a model's structured output from a kind of block that we do not know."""
    if not isinstance(value, dict) or len(value) < 2:
        return False
    return not any((inner := layout_of(each)).label or inner.text for each in objects_in(value, sampled=True))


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


def _walk_history(run: Run, history: Any, place: Place) -> None:
    if isinstance(history, list):
        if plain_name(place.path[-1]) == "events" and not place.is_listed:
            _walk_frames(run, history)
        elif objects(history):
            _walk_list(run, history, place._replace(label=UNLABELLED, is_assistant=False), is_history=True)
    elif isinstance(history, dict) and (shows_run(history) or envelope_of(history)):
        walk(run, history, place)
    elif isinstance(history, dict) and history and plain_name(place.path[-1]) == "outputs":
        run.conclude(history)


def _walk_frames(run: Run, frames: list[Any]) -> None:
    for frame in until_deadline(frames):
        run.frame_number += 1
        walk(run, frame, Place())


def _walk_list(run: Run, items: list[Any], place: Place, *, is_history: bool = False) -> None:
    """Walk the messages since the question, or the blocks of one message."""
    texts = []
    items = oldest_first(items)
    for position in until_deadline(range(last_question(items), len(items))):
        item = items[position]
        if not is_history and (text := block_text(item)) is not None:
            texts.append(text)
            continue
        if place.is_assistant and (data := block_data(item)):
            run.conclude(data)
        elif isinstance(item, dict) and (is_history or is_message(item)):
            layout = layout_of(item)
            is_turn = label_of(item, layout).kind <= Kind.TEXT and speaks(item, layout)
            if is_turn and not is_postscript(run, item, layout):
                run.begin_turn()
            is_past = place.is_past or position < len(items) - 1
            walk(run, item, Place((*place.path, position), is_listed=True, is_past=is_past))
        elif isinstance(item, dict):
            if is_tool_step(item, layout_of(item)) or layout_of(item).tool_calls:
                _say_blocks(run, texts, place)
            elif texts and not place.is_past and is_unknown_block(item):
                run.fail(unreadable(item))
            walk(run, item, place.at(position)._replace(label=UNLABELLED, is_assistant=False))
    _say_blocks(run, texts, place)


def _say_blocks(run: Run, texts: list[str], place: Place) -> None:
    if text := "".join(texts):
        is_final = place.closes_run and not place.is_assistant
        inner = place if not place.path else as_typed(place)
        if place.closes_run and not is_final:
            run.begin_turn()
        _see_text(run, text, inner, is_final=is_final, is_result=False, sums_up=is_final)
    texts.clear()
