"""One group fails over across every platform, through the toolset and through the operator."""

import pytest

from airflow_consult.devkit.emulators.a2a import A2AEmulator

from .support import airflow
from .support.model import call


def test_each_platform_fails_in_its_own_way_and_the_last_answers(model, start, agentcore, agent_engine):
    pytest.importorskip("airflow_consult.snowflake")
    pytest.importorskip("airflow_consult.azure")
    from airflow_consult.devkit.emulators.cortex import CortexEmulator
    from airflow_consult.devkit.emulators.foundry import FoundryEmulator

    cortex = start(CortexEmulator(), "snowflake_prod")
    foundry = start(FoundryEmulator(), "azure_prod")
    a2a = start(A2AEmulator(), "a2a_prod")
    agentcore.script(agentcore.stream("Covered.").cut())
    agent_engine.script(agent_engine.failure("forbidden"))
    cortex.script(cortex.failure("throttled"))
    foundry.script(foundry.failure("unavailable"))
    model.script(call("ask", prompt="From the toolset."))

    run = airflow.run("five_platforms", "five_platforms")

    for cloud in (agentcore, agent_engine, cortex, foundry, a2a):
        assert [sent.prompt for sent in cloud.invocations] == ["From the toolset.", "From the operator."]
        assert not cloud.open_sessions
    assert model.results == ["You asked: From the toolset."]
    assert run.xcom("consult") == "You asked: From the operator."
    details = run.xcom("consult", "consultation")
    assert details["answered_by"]["platform"] == "a2a"
    assert [(failure["agent"]["platform"], failure["bucket"]) for failure in details["failures"]] == [
        ("aws.bedrock_agentcore", "transient"),
        ("gcp.vertex_agent_engine", "terminal"),
        ("snowflake.cortex_agent", "transient"),
        ("azure.ai_foundry", "transient"),
    ]
