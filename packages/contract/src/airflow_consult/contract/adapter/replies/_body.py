"""Reading no more bytes than the caller allows."""

from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from typing import Any, TypeVar

from airflow_consult.contract._errors import ManagedAgentInvocationError

T = TypeVar("T")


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
