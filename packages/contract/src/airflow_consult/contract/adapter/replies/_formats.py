"""Telling JSON, lines of JSON, server-sent events and plain text apart by what arrived."""

import re
from codecs import BOM_UTF8
from collections.abc import Iterable

from airflow_consult.contract._errors import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentTransientError,
)
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._body import read_body
from airflow_consult.contract.adapter.replies._failures import no_answer
from airflow_consult.contract.adapter.replies._frames import event_frames, line_frames
from airflow_consult.contract.adapter.replies._json import parse_json
from airflow_consult.contract.adapter.replies._reading import read_frames, read_value

_EVENT_FIELD = re.compile(rb"\s*+(?:data|event|id|retry|):")
_JSON_EVENT = re.compile(
    rb"""\s*+(?:(?:event|id|retry|):[^\r\n]*+\s++)*+data:\ ?(?:\{\s*+"|\[\s*+["{[]|"[^\r\n]*"[\r\n]{2})"""
    rb"[^\r\n]*+(?:[\r\n]|(?<=[\r\n]))"
)
_PREFIXED_LINES = re.compile(rb"(?:data: ?\{[^\n]*+\n)++")
_OBJECT = re.compile(rb'\s*+(?:\[\s*+)*+\{\s*+"')
_JSON_LINES = re.compile(rb'\s*+[{["][^\n]*+(?:(?<=[]}"])|(?<=[]}"]\r))\n\s*+[{["]')
_OPENS_JSON = re.compile(rb'\s*+[{["]')
_CHARSET = re.compile(r'charset="?([\w-]+)')


def read_reply(
    chunks: Iterable[bytes],
    *,
    content_type: str | None,
    max_bytes: int,
    text_key: str | None = None,
    reply_format: str | None = None,
) -> Answer:
    """Read a reply's body to its end, and find the answer in it.

    :param content_type: It settles only what the body leaves in doubt, as platforms mislabel streams.
    :param text_key: The field of the reply that holds the answer.
    """
    # Decoded frames take several times the room of their bytes, so nothing is decoded until all fits.
    body = read_body(chunks, max_bytes=max_bytes).removeprefix(BOM_UTF8)
    if not body or body.isspace():
        raise no_answer()
    label = (content_type or "").lower()
    labelled_events = "event-stream" in label
    if _EVENT_FIELD.match(body) and (labelled_events or _JSON_EVENT.match(body)):
        frames = line_frames(body) if _PREFIXED_LINES.fullmatch(body) else event_frames(body)
        return read_frames(frames, text_key=text_key, reply_format=reply_format)

    labelled_json = "json" in label or labelled_events
    labelled_text = label.startswith("text/") and not labelled_json
    if labelled_text and not _OBJECT.match(body):
        return read_value(_text(body, label), text_key=text_key, reply_format=reply_format)
    try:
        value = parse_json(body)
    except ManagedAgentError as error:
        if _JSON_LINES.match(body):
            return read_frames(line_frames(body), text_key=text_key, reply_format=reply_format)
        cut = isinstance(error, ManagedAgentTransientError) and _OBJECT.match(body)
        if cut or labelled_events or (labelled_json and _OPENS_JSON.match(body)):
            raise
        return read_value(_text(body, label), text_key=text_key, reply_format=reply_format)
    return read_value(
        _text(body, label) if labelled_text else value, text_key=text_key, reply_format=reply_format
    )


def _text(body: bytes, label: str) -> str:
    charset = declared[1] if (declared := _CHARSET.search(label)) else "utf-8"
    try:
        return body.decode(charset)
    except (UnicodeError, LookupError):
        raise ManagedAgentInvocationError(
            f"The reply is neither JSON nor {charset} text.", remedy="Have the agent answer in text or JSON."
        ) from None
