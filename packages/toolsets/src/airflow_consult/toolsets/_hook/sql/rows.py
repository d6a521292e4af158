"""What one statement gave, fetched no further than a model can be shown."""

from collections.abc import Mapping
from typing import Any

from airflow_consult.toolsets._results.shapes import Items

FIRST_ROW_ONLY = 0.0
_FIRST_BATCH = 8
_LARGEST_BATCH = 2000


class Rows:
    """A statement's result.

    :ivar fetched: The rows, once :meth:`fetch` or the hook has read them.
    """

    def __init__(self, cursor: Any) -> None:
        self.cursor = cursor
        self.fetched: Any = None
        self.description, self._count = cursor.description, getattr(cursor, "rowcount", -1)
        self._has_more = False

    def fetch(self, room: float) -> bool:
        """Fetch until the rows fill ``room`` characters, and tell whether that was all of them."""
        self.fetched, size, batch = [], 0, 1 if room == FIRST_ROW_ONLY else _FIRST_BATCH
        # psycopg2 describes a cursor on the server only after its first fetch.
        if self.description is None and not getattr(self.cursor, "name", None):
            return True
        while rows := self.cursor.fetchmany(batch):
            self.fetched += rows
            size += sum(len(str(cell)) + 1 for row in rows for cell in _cells(row)) + len(rows)
            if size > room:
                break
            batch = int(min(_LARGEST_BATCH, 4 * batch, (room - size) * len(self.fetched) / size + 1))
        self.description = self.cursor.description
        is_all = not rows or not self.cursor.fetchmany(1)
        self._has_more = not is_all and room != FIRST_ROW_ONLY
        return is_all

    def for_model(self) -> dict[str, Any]:
        if self.description is None:
            return {"done": True, **({"rows_affected": self._count} if (self._count or 0) >= 0 else {})}
        rows = self.fetched
        columns = list(rows[0]) if rows and isinstance(rows[0], Mapping) else [c[0] for c in self.description]
        total = None if self._has_more else len(rows)
        return {"columns": columns, "rows": Items(map(_cells, rows), total, self._has_more)}


def _cells(row: Any) -> list[Any]:
    return list(row.values() if isinstance(row, Mapping) else row)
