import json

import pytest

from airflow_consult.toolsets import HookToolset

from .agents import _database, _forget_secrets, call, connection, render, run, script, serve  # noqa: F401


@pytest.fixture
def use(call):  # noqa: F811
    """Call one method of a hook through an agent. A result is parsed, and a correction stays text."""

    def use(hook, method, arguments=None, /, **options):
        tools = HookToolset(hook, allowed_methods=[method], **options)
        shown = json.loads(call(tools, method.rpartition(".")[2], **arguments or {}))
        return str(shown["error"]) if isinstance(shown, dict) and list(shown) == ["error"] else shown

    return use


@pytest.fixture
def private(tmp_path_factory):
    """A file of the worker that no model may have."""
    path = tmp_path_factory.mktemp("worker") / "private.txt"
    path.write_text("The worker's own.")
    return path
