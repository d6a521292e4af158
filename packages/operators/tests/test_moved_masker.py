"""A later Airflow may keep its secrets where we cannot list them."""

import sys

import pytest

from airflow_consult.contract._compat import masker
from airflow_consult.devkit.scripted import ScriptedClient


@pytest.fixture(autouse=True)
def _moved(monkeypatch):
    assert "airflow.settings" in sys.modules
    monkeypatch.setattr(masker, "_MASKER_MODULES", ())


def test_the_answer_is_masked_by_the_public_redact(task, secret):
    assert task(agent=ScriptedClient(f"It is {secret}.")).execute() == "It is ***."


@pytest.mark.parametrize("length", range(30))
def test_a_cut_never_shows_the_start_of_a_secret(secret, length):
    start = masker.known_secrets().mask_start(f"It is {secret}, and {secret}.", length)
    assert "It is ***, and ***.".startswith(start)
    assert len(start) <= length


def test_without_redact_the_task_fails_before_it_pays(task, monkeypatch):
    monkeypatch.setattr(masker, "_REDACT_MODULES", ())
    agent = ScriptedClient("Yes.")
    with pytest.raises(RuntimeError, match="Upgrade airflow-consult-contract"):
        task(agent=agent).execute()
    assert not agent.requests
