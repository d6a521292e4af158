"""The connection and the cursor that a hook is handed. They pass on all that the session has no say in."""

import itertools
from collections.abc import Iterator
from contextlib import AbstractContextManager
from typing import Any, Protocol, Self

from airflow_consult.toolsets._hook.effects.naming import Refused
from airflow_consult.toolsets._hook.sql.drivers import READ_ONLY, Driver
from airflow_consult.toolsets._hook.sql.rows import Rows

_OTHER_WAYS_TO_SEND = (
    "callproc",
    "copy",
    "copy_expert",
    "copy_from",
    "executemany",
    "executescript",
    "stream",
)


class Statements(Protocol):
    is_read_only: bool
    room: float | None

    def execute(self, driver: Driver, cursor: Any, sql: Any, parameters: Any) -> Rows: ...
    def check(self, driver: Driver, cursor: Any, sql: Any) -> None: ...
    def commit(self, driver: Driver) -> None: ...
    def sending(self, driver: Driver, sql: Any, *, is_batch: bool) -> AbstractContextManager[None]: ...
    def blaming(self, driver: Driver, sql: Any) -> AbstractContextManager[None]: ...


class _Proxy:
    _session: Statements
    _driver: Driver
    _target: Any

    def __init__(self, session: Statements, driver: Driver, target: Any) -> None:
        vars(self).update(_session=session, _driver=driver, _target=target)

    @property  # type: ignore[misc]
    def __class__(self) -> Any:
        return type(self._target)  # Hooks and pandas choose what to do by it.

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._target, name)
        if name not in _OTHER_WAYS_TO_SEND:
            return member

        def send(sql: Any, *args: Any, **kwargs: Any) -> Any:
            if self._session.is_read_only:
                raise Refused(READ_ONLY)
            self._session.check(self._driver, self._target, sql)
            with self._session.sending(self._driver, sql, is_batch=True):
                return member(sql, *args, **kwargs)

        return send

    def __setattr__(self, name: str, value: Any) -> None:
        setattr(self._target, name, value)

    def __enter__(self) -> Self:
        self._target.__enter__()
        return self


class Connection(_Proxy):
    def __init__(self, session: Statements, driver: Driver) -> None:
        super().__init__(session, driver, driver.connection)

    def __exit__(self, kind: Any, *details: Any) -> Any:
        if self._session.is_read_only and hasattr(self._target, "rollback"):  # Leaving would commit.
            self._target.rollback()
        elif kind is None and hasattr(self._target, "commit"):
            self.commit()
        return self._target.__exit__(kind, *details)

    def cursor(self, *args: Any, **kwargs: Any) -> "Cursor":
        return Cursor(self._session, self._driver, self._target.cursor(*args, **kwargs))

    def execute(self, sql: Any, *args: Any, **kwargs: Any) -> Any:
        if hasattr(self._target, "cursor"):
            return self.cursor().execute(sql, *args, **kwargs)
        self._session.check(self._driver, None, sql)  # Exasol's connection has no cursors.
        with self._session.sending(self._driver, sql, is_batch=False):
            return self._target.execute(sql, *args, **kwargs)

    def commit(self) -> None:
        self._session.commit(self._driver)


class Cursor(_Proxy):
    _rows: Rows | None = None
    _unread: Iterator[Any] | None = None

    def __exit__(self, *_: object) -> None:
        self.close()

    def __iter__(self) -> Iterator[Any]:
        return iter(self.fetchone, None)

    def execute(self, sql: Any, parameters: Any = None, *args: Any, **kwargs: Any) -> Self:
        if parameters is None:
            parameters = next(
                (kwargs.pop(name) for name in ("params", "vars", "args") if name in kwargs), None
            )
        cursor = _WithOptions(self._target, args, kwargs) if args or kwargs else self._target
        rows = self._session.execute(self._driver, cursor, sql, parameters)
        if rows.fetched is None and rows.description is None and rows.cursor is not cursor:
            rows.fetch(float("inf"))  # For psycopg2 to describe them.
        vars(self).update(_rows=rows, _unread=None if rows.fetched is None else iter(rows.fetched))
        return self

    @property
    def description(self) -> Any:
        return self._rows.description if self._rows else self._target.description

    def fetchone(self) -> Any:
        return next(iter(self.fetchmany(1)), None)

    def fetchmany(self, size: int = 1) -> Any:
        if self._unread is not None:
            return list(itertools.islice(self._unread, size))
        with self._session.blaming(self._driver, "select"):
            return self._source.fetchmany(size)

    def fetchall(self) -> Any:
        with self._session.blaming(self._driver, "select"):
            rows = self._source.fetchall() if self._unread is None else list(self._unread)
        if self._rows and self._session.room is None:
            self._rows.fetched = rows
        return rows

    def close(self) -> None:
        if self._source is not self._target and self._unread is None:
            self._source.close()
        self._target.close()

    @property
    def _source(self) -> Any:
        return self._rows.cursor if self._rows else self._target


class _WithOptions:
    """A cursor whose ``execute`` gets the options of its own driver that the hook gave."""

    def __init__(self, cursor: Any, args: tuple[Any, ...], kwargs: dict[str, Any]) -> None:
        self._cursor, self._args, self._kwargs = cursor, args, kwargs

    def __getattr__(self, name: str) -> Any:
        return getattr(self._cursor, name)

    def execute(self, sql: Any, *parameters: Any) -> Any:
        return self._cursor.execute(
            sql, *(parameters or [None] * bool(self._args)), *self._args, **self._kwargs
        )
