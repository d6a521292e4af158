"""Server-sent events."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from sseclient import SSEClient

from airflow_consult.contract.adapter.replies._body import bounded
from airflow_consult.contract.adapter.replies._failures import cut_short

# The library splits a whole chunk into lines at once, so a large one is handed over in slices.
_SLICE = 65_536
_BLANK_LINE = (b"\n\n", b"\r\r", b"\n\r", b"\n\r\n", b"\r\r\n")


class Event(NamedTuple):
    """One server-sent event. Its ``name`` is ``message`` where the server gave none."""

    name: str
    data: str


def read_events(chunks: Iterable[bytes], *, max_bytes: int) -> Iterator[Event]:
    """Yield each event as soon as it is complete. ``max_bytes`` bounds the stream, not one event.

    :raises ManagedAgentTransientError: The stream ends inside an event.
    """
    ended_inside_event = False

    def slices() -> Iterator[bytes]:
        nonlocal ended_inside_event
        tail = b""
        for chunk in bounded(chunks, max_bytes):
            tail = tail[-3:] + chunk[-3:]
            for start in range(0, len(chunk), _SLICE):
                yield chunk[start : start + _SLICE]
        ended_inside_event = not tail.endswith(_BLANK_LINE)

    for event in SSEClient(slices()).events():
        # The library dispatches whatever is left when the stream ends.
        if ended_inside_event:
            raise cut_short("in the middle of an event")
        yield Event(event.event, event.data)
