"""Telling messages, their blocks and gathered frames apart in a list."""

from typing import Any

from airflow_consult.contract.adapter.replies._json import Object, dig, first, objects, plain_name, respelled
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import Kind, Span, label_of, role_of
from airflow_consult.contract.adapter.replies._structure.markers import is_tool_step, stop_reasons
from airflow_consult.contract.adapter.replies._structure.signs import body_keys
from airflow_consult.contract.adapter.replies._structure.words import is_media


def is_message(item: Object) -> bool:
    layout = layout_of(item)
    label = label_of(item, layout)
    return bool(layout.role or layout.stop) or (label.span is Span.TURN and label.kind is not Kind.OPENING)


def speaks(item: Object, layout: Layout) -> bool:
    return any(item[key] for key in body_keys(layout)) and role_of(item, layout).kind <= Kind.TEXT


def has_words(history: Any) -> bool:
    """Tell a history in which something is said from a trace that only lists steps."""
    if not isinstance(history, list):
        return True
    items = objects(history)
    items += objects([item[key] for item in items for key in layout_of(item).wrapper])
    return any(
        item[key] for item in items for key in set(body_keys(layout_of(item))) - set(layout_of(item).wrapper)
    )


def oldest_first(items: list[Any]) -> list[Any]:
    """Turn around a chat that is listed from its newest message, as the times at its ends show."""
    ends = [respelled(item) for item in (*items[:1], *items[-1:])]
    match [first(end, "createdat", "created", "timestamp") for end in ends if "role" in end]:
        case [int() | float() as head, int() | float() as tail] | [str() as head, str() as tail]:
            # A framework may stamp the model's messages in seconds and its own in milliseconds.
            return items[::-1] if len(str(head)) == len(str(tail)) and str(head) > str(tail) else items
    return items


def last_question(items: list[Any]) -> int:
    for position in reversed(range(len(items))):
        if isinstance(item := items[position], dict) and is_message(item):
            layout = layout_of(item)
            is_prompt = max(label_of(item, layout), role_of(item, layout)).kind is Kind.PROMPT
            if is_prompt and not holds_tool_step(item, layout):
                return position
    return 0


def models_message(response: Object, key: str, layout: Layout) -> Object | None:
    """Return the one message of a response that has a stop reason. It is no history, and may be a piece."""
    match response[key]:
        case [dict() as message] if any(stop_reasons(response, layout)):
            inner = layout_of(message)
            # A framework may give the model's message the role of the prompt that set it up.
            if inner.role and role_of(message, inner).kind in (Kind.TEXT, Kind.NOTE):
                return message | dict.fromkeys(inner.role, "assistant")
    return None


def are_frames(items: list[Any]) -> bool:
    """Tell a stream that was gathered into a list from a list of messages or of blocks."""
    if len(items) < 2 or not isinstance(opening := items[0], dict):
        return False
    layout = layout_of(opening)
    is_chunk = (
        layout.choices
        or layout.piece
        or layout.done
        or any(name.endswith("index") for name in respelled(opening))
    )
    is_event = isinstance(opening.get("event"), str)
    return bool(is_chunk) or is_event or label_of(opening, layout).kind in (Kind.PIECE, Kind.OPENING)


def is_text_block(block: Any) -> bool:
    return isinstance(block, dict) and "type" in map(plain_name, block) and block_text(block) is not None


def is_unknown_block(block: Object) -> bool:
    """Tell a block that may be a tool step under another name, and so make filler of the text before it."""
    label = label_of(block, layout_of(block))
    return label.kind is Kind.FOREIGN and not is_media(label.name)


def block_text(block: Any) -> str | None:
    """Return the text of a block that is nothing but text, and ``None`` for any other item."""
    if not isinstance(block, dict):
        return block if isinstance(block, str) else None
    layout = layout_of(block)
    label = label_of(block, layout)
    if label.kind is not Kind.NONE and (label.kind > Kind.PIECE or "text" not in label.name.lower()):
        return None
    if is_message(block) or is_tool_step(block, layout):
        return None
    if any(block[key] for key in (*layout.reasoning, *layout.error)):
        return None
    said = (block[key] for key in (*layout.text, *(layout.wrapper if label.kind else ())))
    texts = (dig(text, "value") if isinstance(text, dict) else text for text in said)
    cited = [block_text(each) or "" for each in objects(dig(block, "citationsContent", "content"))]
    return next((text for text in texts if isinstance(text, str)), "".join(cited) or None)


def block_data(block: Any) -> Any:
    """Return what a block of structured output holds, and ``None`` for any other item."""
    fields = respelled(block)
    is_json = fields.keys() == {"json"} or first(fields, "type", "contenttype", "kind") == "json"
    return first(fields, "json", "value", "data") if is_json else None


def holds_tool_step(message: Object, layout: Layout) -> bool:
    blocks = [block for key in (*layout.text, *layout.parts) for block in objects(message[key])]
    return any(
        is_tool_step(block, inner) or any(block[key] for key in inner.tool_calls)
        for block in blocks
        if (inner := layout_of(block))
    )
