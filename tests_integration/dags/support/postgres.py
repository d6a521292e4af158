"""One database of orders for each customer: in a real PostgreSQL, or in SQLite files that stand in for it."""

import contextlib
import os
import shutil
import socket
import sqlite3
import subprocess
import tempfile
from pathlib import Path
from unittest import mock

ORDERS = {"acme": ("anvil", 3), "globex": ("laser", 7)}


def binaries():
    """Return the folder of PostgreSQL's server programs, or ``None``. Debian keeps it off the path."""
    found = shutil.which("pg_ctl") or max(Path("/usr/lib/postgresql").glob("*/bin/pg_ctl"), default=None)
    return found and Path(found).resolve().parent


@contextlib.contextmanager
def server():
    """Start PostgreSQL on loopback, and give its port."""
    import psycopg2

    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    user = "nobody" if os.geteuid() == 0 else None  # PostgreSQL refuses to run as root.
    with tempfile.TemporaryDirectory(prefix="postgres-") as folder:
        if user:
            shutil.chown(folder, user)

        def pg_ctl(*arguments):
            command = [binaries() / "pg_ctl", "--silent", f"--pgdata={folder}/data", *arguments]
            subprocess.run(command, user=user, cwd=folder, check=True)

        def execute(database, statement):
            connection = psycopg2.connect(host="127.0.0.1", port=port, user="analyst", dbname=database)
            with contextlib.closing(connection):
                connection.autocommit = True
                connection.cursor().execute(statement)

        pg_ctl("init", "-o", "--username=analyst --auth=trust --no-sync --no-locale --encoding=UTF8")
        pg_ctl("start", "-o", f"-h 127.0.0.1 -p {port} -k {folder} -F")
        try:
            for customer in ORDERS:
                execute("postgres", f"create database {customer}")
                execute(customer, _create_orders(customer))
            yield port
        finally:
            pg_ctl("stop", "--mode=immediate")


@contextlib.contextmanager
def stand_in():
    """Make ``PostgresHook`` open SQLite, with the orders of the database that its connection names."""

    class Connection(sqlite3.Connection):
        autocommit = False

    def get_conn(hook):
        connection = sqlite3.connect(":memory:", factory=Connection)
        connection.execute(_create_orders(hook.connection.schema))
        return connection

    with mock.patch("airflow.providers.postgres.hooks.postgres.PostgresHook.get_conn", get_conn):
        yield None


def _create_orders(customer):
    item, quantity = ORDERS[customer]
    return f"create table orders as select '{item}' as item, {quantity} as quantity"
