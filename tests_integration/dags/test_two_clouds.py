"""The main job: an agent calls a hook, and consults a group whose primary is down."""

import json

import pytest

from .support import airflow
from .support.buckets import SEPTEMBER
from .support.model import call


@pytest.mark.parametrize("dag_id", ["plain_task", "agent_operator", "agent_decorator"])
def test_the_standby_answers_and_the_model_never_learns_of_the_outage(
    dag_id, request, model, s3, agentcore, agent_engine
):
    if dag_id != "plain_task":
        request.getfixturevalue("common_ai")
    agentcore.script(agentcore.failure("unavailable"))
    agent_engine.script(agent_engine.stream("Covered."), agent_engine.stream("Pay 1,200 €."))
    model.script(
        call("read_key", key="2026-09.txt"), call("ask", prompt="Covered?"), call("ask", prompt="How much?")
    )

    run = airflow.run("two_clouds", dag_id)

    assert model.results == [json.dumps(SEPTEMBER), "Covered.", "Pay 1,200 €."]
    assert run.xcom("review") == "Pay 1,200 €."
    assert {sent.path for sent in s3.requests} == {"/acme-reports/2026-09.txt"}
    # The primary is tried once, with no retry by the SDK, and is cooling down at the second question.
    assert [sent.prompt for sent in agentcore.invocations] == ["Covered?"]
    assert [sent.prompt for sent in agent_engine.invocations] == ["Covered?", "How much?"]
    assert not agentcore.open_sessions
    assert not agent_engine.open_sessions


def test_a_total_outage_fails_the_task_with_both_errors(model, s3, agentcore, agent_engine):
    from google.api_core.exceptions import ServiceUnavailable

    agentcore.script(agentcore.failure("throttled"))
    agent_engine.script(agent_engine.failure("unavailable"))
    model.script(call("ask", prompt="Covered?"))

    run = airflow.run("two_clouds", "plain_task", states={"review": "failed"})

    [error] = run.errors["review"]
    assert isinstance(error, ServiceUnavailable)
    assert "ThrottlingException" in "".join(error.__notes__)
    assert model.results == []
