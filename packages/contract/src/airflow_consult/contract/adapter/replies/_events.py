"""Server-sent events."""

from collections.abc import Iterable, Iterator
from itertools import takewhile
from typing import NamedTuple

from sseclient import SSEClient

from airflow_consult.contract.adapter.replies._body import bounded
from airflow_consult.contract.adapter.replies._failures import cut_short

# The library splits a whole chunk into lines at once, so a large one is handed over in slices.
_SLICE = 65_536
_TAIL = 1024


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
