"""Reading no more bytes than the caller allows."""

from collections.abc import Iterable, Iterator
from io import BytesIO

from airflow_consult.contract._errors import ManagedAgentInvocationError


def bounded(chunks: Iterable[bytes], max_bytes: int) -> Iterator[bytes]:
    """Pass ``chunks`` on, and raise in place of the one that would exceed ``max_bytes``."""
    room = max_bytes
    for chunk in chunks:
        room -= len(chunk)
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
