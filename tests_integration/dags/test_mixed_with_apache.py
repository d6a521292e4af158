"""Clients, groups and rejections mix with Apache's both ways."""

import pytest

from airflow_consult.devkit.emulators import Reply

from .support import airflow
from .support.model import call


@pytest.mark.usefixtures("common_ai")
@pytest.mark.parametrize(
    "dag_id", ["our_group_in_apaches_toolset", "our_clients_in_apaches_group", "apaches_client_in_our_group"]
)
def test_a_rejection_goes_to_the_model_and_an_outage_to_the_standby(dag_id, model, agentcore, agent_engine):
    is_apaches = dag_id.startswith("apaches_client")
    blocked = Reply.json("Blocked by a guardrail.") if is_apaches else agentcore.blocked()
    agentcore.script(blocked, agentcore.failure("forbidden"))
    model.script(call("ask", prompt="Rudely put."), call("ask", prompt="Politely put."))

    airflow.run("mixed", dag_id)

    rejection, answer = model.results
    assert "guardrail" in rejection
    assert answer == "You asked: Politely put."
    assert [sent.prompt for sent in agentcore.invocations] == ["Rudely put.", "Politely put."]
    assert [sent.prompt for sent in agent_engine.invocations] == ["Politely put."]
