"""Reading a body, whole or as server-sent events, and no more bytes of it than the caller allows."""

from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from itertools import takewhile
from typing import Any, NamedTuple, TypeVar

from sseclient import SSEClient

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract.adapter.replies._failures import cut_short

T = TypeVar("T")
# The library splits a whole chunk into lines at once, so a large one is handed over in slices.
_SLICE = 65_536
_TAIL = 1024


def bounded(chunks: Iterable[T], max_bytes: int, size: Callable[[Any], int] = len) -> Iterator[T]:
    """Pass ``chunks`` on, and raise in place of the one that would exceed ``max_bytes``.

    :param size: Measures a chunk that an SDK has already decoded.
    """
    room = max_bytes
    for chunk in chunks:
        room -= size(chunk)
        if room < 0:
            raise ManagedAgentInvocationError(
                f"The reply is larger than max_response_bytes ({max_bytes:,}).",
                remedy="Ask for a shorter answer, or raise max_response_bytes.",
            )
        yield chunk


def read_body(chunks: Iterable[bytes], *, max_bytes: int) -> bytes:
    """Join ``chunks``, refusing a reply over ``max_bytes`` as soon as it passes that size."""
    # Unlike a join, BytesIO neither keeps each chunk alive nor copies the whole at the end.
    with BytesIO() as body:
        body.writelines(bounded(chunks, max_bytes))
        return body.getvalue()


class Event(NamedTuple):
    """One server-sent event. Its ``name`` is ``message`` where the server gave none."""

    name: str
    data: str


def read_events(chunks: Iterable[bytes], *, max_bytes: int) -> Iterator[Event]:
    """Yield each event as soon as it is complete. ``max_bytes`` bounds the stream, not one event.

    :raises ManagedAgentTransientError: The stream ends inside an event.
    """
    tail, ended = b"\n\n", False

    def slices() -> Iterator[bytes]:
        nonlocal tail, ended
        for chunk in bounded(chunks, max_bytes):
            tail = tail[-_TAIL:] + chunk[-_TAIL:]
            for start in range(0, len(chunk), _SLICE):
                yield chunk[start : start + _SLICE]
        ended = True

    for event in SSEClient(slices()).events():
        # The library dispatches whatever data is left when the stream ends, and drops any other field.
        if ended:
            break
        yield Event(event.event, event.data)
    else:
        last_lines = takewhile(bytes.strip, reversed(tail.splitlines()))
        if all(line.startswith(b":") for line in last_lines):
            return
    raise cut_short("in the middle of an event")
