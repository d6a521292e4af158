"""Passes batches of ordinary rows without a Python step for each value, which matters for large limits."""

import datetime
import decimal
import types
import uuid
from itertools import chain
from typing import Any

from pydantic_core import PydanticSerializationError, to_json

from airflow_consult.contract.consumer import Secrets

_SCALARS = {
    str,
    int,
    float,
    bool,
    types.NoneType,
    datetime.date,
    datetime.datetime,
    decimal.Decimal,
    uuid.UUID,
}
_CONTAINERS = {list, tuple, dict}
_DEEPEST = 8
_WIDEST = 1_000_000


def size_as_it_is(batch: list[Any], secrets: Secrets) -> int | None:
    """Return the characters that ``batch`` takes as JSON, or ``None`` if it needs converting or masking."""
    if not _is_plain(batch):
        return None
    try:
        text = to_json(batch).decode()
    except PydanticSerializationError:  # A lone surrogate.
        return None
    if "NaN" in text or "Infinity" in text:
        return None
    # Encoding doubles backslashes, which could take an escaped secret past the forms that are known.
    if secrets.may_be_in(text) and ("\\\\" in text or secrets.mask(text) != text):
        return None
    return len(text) - 1


def _is_plain(level: list[Any]) -> bool:
    for _ in range(_DEEPEST):
        kinds = set(map(type, level)) - _SCALARS
        if not kinds:
            return True
        sequences = [value for value in level if type(value) in (list, tuple)]
        mappings = [value for value in level if type(value) is dict]
        if (
            kinds - _CONTAINERS
            or sum(map(len, chain(sequences, mappings))) > _WIDEST
            or set(map(type, chain.from_iterable(mappings))) - {str}
        ):
            return False
        level = [*chain.from_iterable(sequences), *chain.from_iterable(map(dict.values, mappings))]
    return False
