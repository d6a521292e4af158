"""Templated connection ids and agent ids, under Apache's ``AgentOperator``."""

import os

import pytest

from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.devkit.emulators.agentcore import AgentCoreEmulator

from .support import airflow
from .support.model import call

pytestmark = pytest.mark.usefixtures("common_ai")

ASK = call("ask", prompt="Covered?")
EACH_TOOL = pytest.mark.parametrize("step", [ASK, call("list_keys")], ids=["agent", "hook"])


def test_ids_are_rendered_at_every_depth_of_a_group(model, agentcore, agent_engine):
    os.environ["AIRFLOW_VAR_STAGE"] = "prod"
    agentcore.script(agentcore.failure("unavailable"))
    model.script(call("claims_ask", prompt="Covered?"))

    airflow.run("tenants", "nested_groups")

    assert [sent.agent.rpartition("/")[2] for sent in agentcore.invocations] == ["claims", "claims_standby"]
    assert [sent.agent for sent in agent_engine.invocations] == [agent_engine.agent_id]
    assert model.results == ["You asked: Covered?"]


def test_each_mapped_task_uses_its_own_endpoint_and_key(model, start):
    clouds = {name: AgentCoreEmulator(access_key_id=f"AKIA{name.upper()}") for name in ("north", "south")}
    for name, cloud in clouds.items():
        start(cloud, f"aws_{name}").script(cloud.answer(f"Covered in the {name}."))
    model.script(ASK)

    run = airflow.run("tenants", "per_tenant", conf={"tenants": list(clouds)})

    for index, (name, cloud) in enumerate(clouds.items()):
        assert run.xcom(f"review[{index}]") == f"Covered in the {name}."
        assert len(cloud.invocations) == 1
        assert all(f"=AKIA{name.upper()}/" in sent.headers["authorization"] for sent in cloud.requests)


class TestWithWorkerCredentials:
    @pytest.fixture(autouse=True)
    def worker(self, s3, agentcore, agent_engine):
        os.environ.update(
            AWS_ACCESS_KEY_ID=agentcore.access_key_id,
            AWS_SECRET_ACCESS_KEY="made-up-worker-key",
            AWS_ENDPOINT_URL=agentcore.url,
            AWS_ENDPOINT_URL_S3=s3.url,
            GOOGLE_APPLICATION_CREDENTIALS=agent_engine.connection["extra"]["key_path"],
            CLAIMS_ENGINE_ENDPOINT=agent_engine.api_endpoint,
        )

    def test_they_work_where_the_author_asks_for_them(self, model, s3, agentcore, agent_engine):
        agentcore.script(agentcore.failure("unavailable"))
        model.script(ASK, call("list_keys"))

        airflow.run("tenants", "as_the_worker")

        assert (len(agentcore.invocations), len(agent_engine.invocations), len(s3.requests)) == (1, 1, 1)

    @EACH_TOOL
    def test_an_unknown_tenant_sends_nothing(self, step, model, s3, agentcore, agent_engine):
        model.script(step)

        run = airflow.run("tenants", "per_tenant", conf={"tenants": ["west"]}, states={"review[0]": "failed"})

        [error] = run.errors["review[0]"]
        assert "_west" in str(error)
        assert step is not ASK or isinstance(error, ManagedAgentInvocationError)
        assert s3.requests == agentcore.requests == agent_engine.requests == agent_engine.calls == []


@EACH_TOOL
def test_a_template_inside_a_value_is_not_rendered_again(step, model, start):
    cloud = start(AgentCoreEmulator(), "aws_49")
    model.script(step)

    run = airflow.run(
        "tenants", "per_tenant", conf={"tenants": ["{{ 7*7 }}"]}, states={"review[0]": "failed"}
    )

    [error] = run.errors["review[0]"]
    assert "_{{ 7*7 }}" in str(error)
    assert cloud.requests == []
