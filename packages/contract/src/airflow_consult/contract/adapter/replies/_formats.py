"""Telling JSON, lines of JSON, server-sent events and plain text apart by what arrived."""

from codecs import BOM_UTF8
from collections.abc import Iterable
from io import BytesIO

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._body import read_body
from airflow_consult.contract.adapter.replies._events import read_events
from airflow_consult.contract.adapter.replies._json import parse_json
from airflow_consult.contract.adapter.replies._reading import read_frames, read_value


def read_reply(
    chunks: Iterable[bytes], *, content_type: str | None, max_bytes: int, text_key: str | None = None
) -> Answer:
    """Read a reply's body to its end, and find the answer in it."""
    body = read_body(chunks, max_bytes=max_bytes).removeprefix(BOM_UTF8)
    if body.startswith((b"data:", b"event:")):
        events = read_events([body], max_bytes=max_bytes)
        return read_frames([parse_json(e.data) for e in events if e.data != "[DONE]"], text_key=text_key)
    if not body.strip() or (content_type or "").startswith("text/plain"):
        return read_value(body.decode(errors="replace"))
    try:
        value = parse_json(body)
    except ManagedAgentInvocationError:
        return read_frames([parse_json(line) for line in BytesIO(body) if line.strip()], text_key=text_key)
    return read_value(value, text_key=text_key)
