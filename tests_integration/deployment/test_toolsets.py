"""Both toolsets under Apache's AgentOperator, on a running Airflow 3."""

import json
from importlib.metadata import version

import pytest

pytestmark = pytest.mark.skipif(version("apache-airflow") < "3", reason="These Dags are for Airflow 3.")

CONSULTATIONS = 16


def test_a_mapped_fan_out_gives_each_tenant_its_own_answers(deployment, platforms):
    run = deployment.trigger("fan_out")
    assert run.outcome() == ["success", "success", "failed"], run.log()
    for tenant, report in zip(("north", "south"), run.xcoms(), strict=True):
        *answers, row = json.loads(report)
        assert answers == [f"{tenant}: Claim {number}?" for number in range(CONSULTATIONS)]
        assert json.loads(row) == {"columns": ["name"], "rows": [[tenant]]}
        keys = [invocation.headers["authorization"] for invocation in platforms[tenant].invocations]
        assert keys == [f"Bearer key-of-{tenant}"] * CONSULTATIONS
        assert not platforms[tenant].open_sessions


def test_a_task_killed_in_mid_call_releases_its_sessions(deployment, platforms):
    agentcore = platforms["agentcore"]
    agentcore.script(agentcore.answer("Too late.").stalled())
    run = deployment.trigger("sandboxes")
    deployment.until("every call is in flight", lambda: len(agentcore.open_sessions) == CONSULTATIONS)
    run.mark_failed()
    deployment.until("they are released", lambda: not agentcore.open_sessions and not agentcore.in_flight)
    assert run.outcome() == ["failed"]
    assert len(agentcore.invocations) == CONSULTATIONS
