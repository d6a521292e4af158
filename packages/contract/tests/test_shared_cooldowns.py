"""A cool-down that tasks share. Each copy of a group stands for a task; real Dags test the Variables."""

import copy
import json
import threading
import time

import pytest

from airflow_consult.contract import FailoverManagedAgentClient, ManagedAgentRequest
from airflow_consult.contract.adapter import current_scope
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.scripted import ScriptedClient

REQUEST = ManagedAgentRequest(prompt="Hi", timeout=0.3)


class Variables(dict):
    writes = 0

    def set(self, key, value, description):
        self[key], self.writes = value, self.writes + 1

    def delete(self, key):
        del self[key]
        self.writes += 1


@pytest.fixture(autouse=True)
def variables(monkeypatch):
    store = Variables()
    monkeypatch.setattr("airflow_consult.contract._compat.variables._variable_class", lambda: store)
    return store


def hang(_):
    current_scope().sleep(60)


def group_of(*steps, name="primary", **settings):
    members = [ScriptedClient(*steps, name=name), ScriptedClient("Standby.", name="standby")]
    return FailoverManagedAgentClient(members, share_cooldown=True, **settings)


def in_new_task(group, request=REQUEST):
    return copy.deepcopy(group).invoke(request).text


def test_only_the_first_of_fifty_tasks_waits_for_a_hung_primary(variables):
    group = group_of(hang)
    assert {in_new_task(group) for _ in range(50)} == {"Standby."}
    assert (len(group.members[0].requests), variables.writes) == (1, 1)


def test_nothing_is_written_while_all_is_well(variables):
    assert in_new_task(group_of("Primary.")) == "Primary."
    assert variables.writes == 0


def test_one_task_probes_while_the_others_keep_away_and_an_answer_ends_the_cool_down(variables):
    may_answer = threading.Event()
    group = group_of(OSError("down"), lambda _: may_answer.wait() and "Primary.", cooldown=0.2)
    in_new_task(group)
    time.sleep(0.2)
    probe = threading.Thread(target=in_new_task, args=[group, ManagedAgentRequest(prompt="Hi")])
    probe.start()
    assert eventually(lambda: variables.writes == 2)
    assert in_new_task(group) == "Standby."
    may_answer.set()
    probe.join()
    assert not variables
    assert in_new_task(group) == "Primary."


def test_the_record_follows_the_agent_into_other_groups_and_no_further():
    in_new_task(group_of(OSError("down")))
    assert in_new_task(group_of("Primary.", cooldown=5)) == "Standby."
    assert in_new_task(group_of("Other.", name="other")) == "Other."


def test_format_1_is_read_and_anything_else_counts_as_no_record(variables):
    group, key = group_of("Primary."), "managed_agent_cooldown_7423b9e41c0381788064"
    variables[key] = json.dumps({"format": 1, "until": time.time() + 60, "added later": True})
    assert in_new_task(group) == "Standby."
    for other in ("", "[]", '{"format": 2, "until": 1e12}'):
        variables[key] = other
        assert in_new_task(group) == "Primary."


@pytest.mark.parametrize("method", ["get", "set"])
def test_a_store_that_fails_costs_no_answer(variables, monkeypatch, method):
    monkeypatch.setattr(Variables, method, lambda *_: 1 / 0, raising=False)
    assert in_new_task(group_of(OSError("down"))) == "Standby."


def test_a_store_that_hangs_costs_no_answer(variables, monkeypatch):
    monkeypatch.setattr(Variables, "get", lambda *_: time.sleep(3), raising=False)
    assert in_new_task(group_of("Primary.", total_timeout=2)) == "Primary."


def test_there_must_be_a_cool_down_to_share():
    with pytest.raises(ValueError, match="nothing to share"):
        group_of("Primary.", cooldown=0)
