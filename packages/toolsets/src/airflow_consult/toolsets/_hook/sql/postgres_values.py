"""Keeps as text what Python's types would alter: months, endless dates and long numbers in JSON."""

import importlib
import json
import re
from decimal import Decimal
from typing import Any

_INTERVAL, _DATE, _TIMESTAMP, _TIMESTAMPTZ = _OIDS = (1186, 1082, 1114, 1184)
_OUT_OF_RANGE = re.compile(r"infinity| BC$|^\d{5,}-")


def keep_in_psycopg2(cursor: Any) -> None:
    types = importlib.import_module("psycopg2.extensions")
    for oid in _OIDS:

        def cast(text: str | None, cursor: Any, oid: int = oid) -> Any:
            return text if text is None or _stays_text(oid, text) else types.string_types[oid](text, cursor)

        types.register_type(types.new_type((oid,), "EXACT", cast), cursor)
    extras = importlib.import_module("psycopg2.extras")
    extras.register_default_json(cursor, loads=_exact_json)
    extras.register_default_jsonb(cursor, loads=_exact_json)


def keep_in_psycopg(cursor: Any) -> None:
    usual = {oid: cursor.adapters.get_loader(oid, cursor.format)(oid, cursor) for oid in _OIDS}

    def load(loader: Any, data: bytes) -> Any:
        text = bytes(data).decode()
        return text if _stays_text(loader.oid, text) else usual[loader.oid].load(data)

    exact = type("ExactLoader", (importlib.import_module("psycopg.adapt").Loader,), {"load": load})
    for oid in _OIDS:
        cursor.adapters.register_loader(oid, exact)
    importlib.import_module("psycopg.types.json").set_json_loads(_exact_json, cursor)


def _exact_json(document: str | bytes) -> Any:
    return json.loads(document, parse_float=_exact_number)


def _exact_number(text: str) -> float | str:
    return float(text) if Decimal(repr(float(text))) == Decimal(text) else text


def _stays_text(oid: int, text: str) -> bool:
    return oid == _INTERVAL or bool(_OUT_OF_RANGE.search(text))
