import json

import pytest

from airflow_consult.toolsets import HookToolset

from .agents import _database, _forget_secrets, call, connection, render, run, script, serve  # noqa: F401


@pytest.fixture
def use(call):  # noqa: F811
    """Call one method of a hook through an agent. A result is parsed, and a correction stays text."""

    def use(hook, method, arguments=None, /, **options):
        tools = HookToolset(hook, allowed_methods=[method], **options)
        shown = call(tools, method.rpartition(".")[2], **arguments or {})
        return shown if shown.endswith("Fix the errors and try again.") else json.loads(shown)

    return use


@pytest.fixture
def private(tmp_path_factory):
    """A file of the worker that no model may have."""
    path = tmp_path_factory.mktemp("worker") / "private.txt"
    path.write_text("The worker's own.")
    return path
