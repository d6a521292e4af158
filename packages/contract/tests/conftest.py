import importlib

import pytest


@pytest.fixture
def metrics(monkeypatch):
    """Record what reaches Airflow's ``Stats``, as ``(name, value, tags)``."""
    pytest.importorskip("airflow")
    try:
        stats = importlib.import_module("airflow.sdk.observability.stats").Stats
    except ImportError:
        stats = importlib.import_module("airflow.stats").Stats
    sent = []

    def record(name, value, *, tags):
        sent.append((name.removeprefix("managed_agent."), value, tags))

    monkeypatch.setattr(stats, "incr", record)
    monkeypatch.setattr(stats, "timing", record)
    return sent
