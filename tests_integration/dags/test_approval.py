"""``.approval_required()`` pauses Apache's ``AgentOperator`` until a person has decided."""

import datetime
import json
import threading
from time import sleep
from unittest import mock

import pytest

from .support import airflow
from .support.buckets import SEPTEMBER
from .support.model import call

pytestmark = pytest.mark.skipif(airflow.RELEASE < (3, 4), reason="A second approval needs Airflow 3.4.")


def reviewing(decide):
    """Answer each request for approval with ``decide(its text)``, by the steps that Airflow's API takes."""
    from airflow.models.hitl import HITLDetail
    from airflow.models.taskinstance import TaskInstance
    from airflow.models.trigger import handle_event_submit
    from airflow.triggers.base import TriggerEvent
    from airflow.utils.session import create_session

    def review_or_sleep(seconds):
        if threading.current_thread() is not threading.main_thread():
            return sleep(seconds)
        with create_session(scoped=False) as session:
            waiting = session.query(TaskInstance).filter_by(state="awaiting_input").all()
            for paused in waiting:
                detail = session.get(HITLDetail, paused.id)
                detail.chosen_options = [decide(detail.body)]
                detail.responded_by = {"id": "reviewer", "name": "reviewer"}
                detail.responded_at = datetime.datetime.now(datetime.UTC)
                event = TriggerEvent(detail.as_resume_event_payload())
                handle_event_submit(event, task_instance=paused, session=session)
        return None if waiting else sleep(seconds)

    # dag.test() sleeps while a task waits. If a reviewer's own thread failed, it would sleep for good.
    return mock.patch("time.sleep", review_or_sleep)


def test_only_approved_calls_are_sent_and_only_after_the_approval(model, s3, agentcore):
    model.script(
        call("ask", prompt="Pay it twice."),
        call("ask", prompt="Pay it."),
        call("read_key", key="pay.txt", bucket_name="acme-payroll"),
        call("read_key", key="2026-09.txt"),
    )
    sent_at_each_pause = []

    def decide(text):
        sent_at_each_pause.append((len(agentcore.invocations), len(s3.requests)))
        return "Reject" if "twice" in text else "Approve"

    with reviewing(decide):
        airflow.run("approval", "approval")

    # The call that names a bucket is refused before it can trouble the reviewer.
    assert sent_at_each_pause == [(0, 0), (0, 0), (1, 0)]
    assert [sent.prompt for sent in agentcore.invocations] == ["Pay it."]
    _, answer, refusal, report = model.results
    assert (answer, json.loads(report)) == ("You asked: Pay it.", SEPTEMBER)
    assert "bucket_name is fixed" in refusal


def test_a_mapped_task_that_needs_approval_keeps_one_dag_version():
    from airflow.serialization.serialized_objects import DagSerialization

    parses = [airflow.load("approval", "approval") for _ in range(2)]

    first, second = (json.dumps(DagSerialization.to_dict(dag)) for dag in parses)

    assert first == second
    assert " at 0x" not in first
