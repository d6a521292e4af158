"""Hooks whose own work costs nothing, or a known time, so that what is measured is the toolset."""

from __future__ import annotations  # As in every provider.

import json
import os
import time
from typing import Any

from airflow.sdk import BaseHook
from airflow.sdk.log import mask_secret


class WarehouseHook(BaseHook):
    conn_name_attr = "conn_id"

    def __init__(self, conn_id: str = "warehouse", records: list[Any] | None = None) -> None:
        super().__init__()
        self.conn_id, self.records = conn_id, records
        password = f"password-of-{conn_id}"
        os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"] = json.dumps(
            {"conn_type": "generic", "password": password}
        )
        mask_secret(password)  # A real task has secrets, and both toolsets look for them.

    def wait(self, seconds: float) -> int:
        """Wait, as for a server."""
        time.sleep(seconds)
        return 1

    def get_records(self) -> list[Any] | None:
        """Return the rows."""
        return self.records


def claims(count: int) -> list[tuple[Any, ...]]:
    """Return rows of about 100 bytes each as JSON."""
    note = "Water damage in the kitchen, seen by the adjuster"
    return [
        (number, f"customer-{number:06}", number * 0.25, number % 2 == 0, None, note)
        for number in range(count)
    ]


def wide_hook(methods: int) -> tuple[WarehouseHook, list[str]]:
    """Return a hook of a class that nobody has seen, and the names of its methods."""
    names = [f"find_{number}" for number in range(methods)]
    return type("WideHook", (WarehouseHook,), {name: _method(name) for name in names})(), names


def _method(name: str) -> Any:
    def find(
        self: Any, table: str, limit: int = 10, columns: list[str] | None = None, exact: bool = False
    ) -> dict[str, Any]:
        """Find rows in a table.

        :param table: The table to read.
        :param limit: The most rows to return.
        :param columns: The columns to return. By default, all.
        :param exact: Whether letter case counts.
        """
        return {"method": name, "table": table}

    find.__name__ = find.__qualname__ = name
    return find
