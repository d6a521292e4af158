"""A query's result as a Markdown table, since an agent's text may say no more than "see the table"."""

import contextlib
import itertools
import json
import re
from datetime import datetime, timedelta, timezone
from typing import Any

from airflow_consult.contract.adapter.replies import dig, objects, string

_EPOCH = datetime(1970, 1, 1)
# Days or seconds since the epoch; for a zoned timestamp, then its offset in minutes plus a day's.
_COUNT = re.compile(r"(-?[0-9]{1,12})(?:\.([0-9]{1,9}))?(?: ([0-9]{1,4}))?")
_LINE_BREAK = re.compile(r"\r\n?|\n")


def render_table(title: str, result_set: Any, max_rows: int) -> str:
    """Return the first ``max_rows`` rows, with a line that says so if there are more."""
    data = dig(result_set, "data")
    heading = f"{title.strip()}\n\n" if title.strip() else ""
    if not isinstance(data, list):
        return f"{heading}[The reply does not hold this table's rows.]"
    rows = [row if isinstance(row, list) else [row] for row in data[:max_rows]]
    described = objects(dig(result_set, "resultSetMetaData", "rowType"))
    width = max([len(described), *map(len, rows)])
    columns = described + [{}] * (width - len(described))
    names = [_cell(column.get("name") or f"column {n}", "") for n, column in enumerate(columns, 1)]
    kinds = [string(column.get("type")).lower() for column in columns]
    body = (itertools.starmap(_cell, zip(row, kinds, strict=False)) for row in rows)
    lines = [names, ["---"] * width, *body]
    table = "\n".join(f"| {' | '.join(cells)} |" for cells in lines) if width else ""
    # A large result comes in partitions, of which the reply holds the first.
    stated = dig(result_set, "resultSetMetaData", "numRows")
    total = max(len(data), stated if type(stated) is int else 0)
    note = f"[The first {len(rows):,} of {total:,} rows.]" if total > len(rows) else ""
    note = note if total else "[No rows.]"
    return heading + "\n\n".join(filter(None, [table, note]))


def _cell(value: Any, kind: str) -> str:
    if value is None:
        return "NULL"
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    if kind.startswith(("date", "time")) and (count := _COUNT.fullmatch(text)):
        with contextlib.suppress(OverflowError, ValueError):
            return _moment(kind, *count.groups(""))
    return _LINE_BREAK.sub("<br>", text.replace("|", r"\|"))


def _moment(kind: str, whole: str, fraction: str, zone: str) -> str:
    """Write out a date or time that Snowflake's JSON format gives as a count."""
    if kind == "date":
        return (_EPOCH + timedelta(days=int(whole))).date().isoformat()
    microseconds = int(fraction.ljust(6, "0")[:6]) * (-1 if whole.startswith("-") else 1)
    moment = _EPOCH + timedelta(seconds=int(whole), microseconds=microseconds)
    if kind == "time":
        return moment.time().isoformat()
    if kind in ("timestamp_tz", "timestamp_ltz"):
        offset = timedelta(minutes=int(zone or 1440) - 1440)
        moment = (moment + offset).replace(tzinfo=timezone(offset))
    return moment.isoformat(" ")
