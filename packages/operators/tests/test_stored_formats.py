"""What sits in users' databases across upgrades. Add literals for a new format; never edit these."""

import asyncio
import time

import pytest

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.contract import (
    FailoverManagedAgentClient,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentResponse,
    ManagedAgentTimeout,
    ManagedAgentTransientError,
    ManagedAgentUsage,
)
from airflow_consult.devkit.scripted import ScriptedClient
from airflow_consult.operators import ManagedAgentTrigger

NOW = 1800000000.0
RUN = "11111111-1111-4111-8111-111111111111"
TICKET = {
    "format": 1,
    "hook": "airflow_consult.a2a.A2AAgentHook",
    "settings": {"http_conn_id": "claims"},
    "agent": "/",
    "options": {"keep_session": True},
    "run_ids": {"task": RUN, "context": RUN},
    "submitted_at": 1800000000.0,
    "deadline": 1800000060.0,
}
TRIGGER = ("airflow_consult.operators.ManagedAgentTrigger", {"ticket": TICKET, "poll_interval": 0.05})
RESUMING_METHOD = "execute_complete"
TASK_STATE = {
    "managed_agent_run": {
        "format": 1,
        "ticket": TICKET,
        "fingerprint": "24146da7ea521fcf0211ddb6033d82f07a0f4e6a27f98554951280edc4c42065",
    }
}
ANSWERED = {"format": 1, "outcome": "answered", "ticket": TICKET}
LATE = {"format": 1, "outcome": "late", "ticket": TICKET}
FAILED = {
    "format": 1,
    "outcome": "failed",
    "bucket": "terminal",
    "message": "ValueError: No.",
    "ticket": TICKET,
}
DETAILS = {
    "format": 1,
    "answered_by": {"platform": "scripted", "name": "standby", "version": None},
    "failures": [
        {
            "agent": {"platform": "scripted", "name": "primary", "version": None},
            "bucket": "transient",
            "error": "ConnectionError",
        }
    ],
    "usage": {"input_tokens": 3, "output_tokens": 5},
    "trace_ref": "trace-1",
    "session_id": None,
}


@pytest.fixture
def asking(task, emulator, monkeypatch):
    """A task that has deferred, at a fixed time and with a fixed run id."""
    monkeypatch.setattr(time, "time", lambda: NOW)
    monkeypatch.setattr("uuid.uuid4", lambda: RUN)
    emulator.script(lambda _: emulator.answer("Yes."))
    asking = task(
        agent=A2AAgentHook("claims").agent("/", keep_session=True),
        deferrable=True,
        timeout=60,
        poll_interval=0.05,
    )
    asking.defer()
    return asking


def test_a_deferral_writes_these(asking):
    assert asking.deferral.trigger.serialize() == TRIGGER
    assert asking.deferral.method_name == RESUMING_METHOD
    assert asking.xcom in ({}, {"deferred_try": 1})
    assert asking.store == TASK_STATE


def test_a_stored_trigger_runs_and_ignores_fields_added_later(asking):
    trigger = ManagedAgentTrigger(**{**TRIGGER[1], "ticket": {**TICKET, "added_later": 1}})
    assert asyncio.run(anext(trigger.run())).payload == ANSWERED


def test_a_stored_task_state_reconnects(asking, emulator):
    asking.store.update(TASK_STATE)
    assert asking.execute() == "Yes."
    assert len(emulator.invocations) == 1


def test_a_stored_resumption_collects(asking):
    assert asking.resume_with(RESUMING_METHOD, {"event": ANSWERED}) == "Yes."


@pytest.mark.parametrize(
    ("event", "error"),
    [
        (LATE, ManagedAgentTimeout),
        (FAILED, ManagedAgentInvocationError),
        ({**FAILED, "bucket": "rejected"}, ManagedAgentRejected),
        ({**FAILED, "bucket": "transient"}, ManagedAgentTransientError),
    ],
)
def test_stored_events_raise_their_errors(asking, emulator, event, error):
    emulator.poll_faults = [emulator.task("working")]
    with pytest.raises(error):
        asking.resume(event)


def test_a_later_format_is_refused_with_the_remedy():
    with pytest.raises(ManagedAgentInvocationError, match=r"format 2.*Install the same"):
        ManagedAgentTrigger(ticket={"format": 2}, poll_interval=0.05)


def test_a_ticket_builds_nothing_but_a_hook():
    trigger = ManagedAgentTrigger(ticket={**TICKET, "hook": "builtins.dict"}, poll_interval=0.05)
    assert "not a hook" in asyncio.run(anext(trigger.run())).payload["message"]


def test_the_xcoms_are_these(task):
    response = ManagedAgentResponse(
        "Yes.", raw="Thoughts", usage=ManagedAgentUsage(3, 5), trace_ref="trace-1"
    )
    members = [ScriptedClient(ConnectionError(), name="primary"), ScriptedClient(response, name="standby")]
    asking = task(agent=FailoverManagedAgentClient(members))
    assert asking.execute() == "Yes."
    assert asking.xcom == {"consultation": DETAILS}
