"""Dags written from Apache's documentation move over by changing their imports."""

import base64
import json
import os

import pytest
from werkzeug import Response

from .support import airflow, buckets, postgres, web
from .support.buckets import SEPTEMBER
from .support.model import call

DESCRIPTION = "Reviews an insurance claim and returns a coverage determination."
ORDERS_QUERY = call("get_records", sql="select item, quantity from orders")


def parameters(tool):
    return set(tool["parameters"]["properties"])


@pytest.mark.usefixtures("common_ai")
def test_an_agent_under_agent_operator(model, agentcore):
    agentcore.script(agentcore.stream("Covered."))
    model.script(call("ask_claims_agent", prompt="Is claim 4411 covered?"))

    run = airflow.run("documented_operators", "triage")

    assert model.tools["ask_claims_agent"]["description"] == DESCRIPTION
    assert parameters(model.tools["ask_claims_agent"]) == {"prompt"}
    [sent] = agentcore.invocations
    assert sent.agent == "arn:aws:bedrock-agentcore:us-east-1:123456789012:runtime/claims"
    assert sent.body == {"prompt": "Is claim 4411 covered?"}
    assert run.xcom("triage") == "Covered."


def test_an_agent_whose_region_comes_from_its_connection(model, agentcore):
    model.script(call("ask_claims_agent", prompt="Covered?"))

    airflow.run("documented_toolsets", "one_agent")

    assert [sent.agent for sent in agentcore.invocations] == [agentcore.agent_id]
    assert model.results == ["You asked: Covered?"]


def test_a_direct_call_gives_the_answer_and_the_envelope(agentcore):
    agentcore.script(agentcore.answer("A burst pipe."))

    result = airflow.run("documented_toolsets", "direct_call").xcom("summarize")

    assert [sent.prompt for sent in agentcore.invocations] == ["Summarize claim 4411"]
    assert result == {"text": "A burst pipe.", "raw": {"result": "A burst pipe."}}


def test_a_group_is_one_tool(model, agentcore, agent_engine):
    agentcore.script(agentcore.answer("From AWS."), agentcore.failure("bad_credentials"))
    agent_engine.script(agent_engine.answer("From Google."))
    model.script(call("ask_claims_agent", prompt="First?"), call("ask_claims_agent", prompt="Second?"))

    airflow.run("documented_toolsets", "resilient")

    assert list(model.tools) == ["ask_claims_agent"]
    assert model.results == ["From AWS.", "From Google."]
    assert [sent.prompt for sent in agent_engine.invocations] == ["Second?"]


def test_an_http_hook_gives_status_and_body_and_stays_under_its_base_path(model, connect):
    model.script(call("http_run", endpoint="../admin"), call("http_run", endpoint="claims/4411"))

    with web.serving(Response('{"amount": 1200}', content_type="application/json")) as api:
        connect("my_api", conn_type="http", host=f"{api.url}/v1/", login="clerk", password="made-up-api-key")
        airflow.run("documented_toolsets", "http")

    [sent] = api.requests
    assert sent.path == "/v1/claims/4411"
    assert sent.headers["Authorization"] == f"Basic {base64.b64encode(b'clerk:made-up-api-key').decode()}"
    assert "extra_options" not in parameters(model.tools["http_run"])
    result = json.loads(model.results[-1])
    assert (result["status"], result["body"]) == (200, {"amount": 1200})


def test_a_pin_reaches_every_method(model, s3):
    model.script(call("list_keys"), call("read_key", key="2026-09.txt"))

    airflow.run("documented_toolsets", "pinned_bucket")

    assert list(map(json.loads, model.results)) == [["2026-08.txt", "2026-09.txt"], SEPTEMBER]
    assert (buckets.reached(s3), set(buckets.signers(s3))) == ({"acme-reports"}, {"AKIADEFAULT"})


def test_with_no_pin_the_model_chooses_the_bucket(model, s3):
    model.script(
        call("s3_list_keys", bucket_name="acme-payroll"),
        call("s3_read_key", bucket_name="acme-reports", key="2026-09.txt"),
    )

    airflow.run("documented_toolsets", "read_only_pair")

    assert list(map(json.loads, model.results)) == [["pay.txt"], SEPTEMBER]


@pytest.mark.usefixtures("common_ai")
class TestRestrictedAgent:
    def run(self, **options):
        return airflow.run("documented_operators", "example_hook_toolset_restricted", **options)

    def test_the_model_corrects_a_pinned_argument_and_an_unknown_tool(self, model, s3):
        model.script(
            call("s3_read_key", key="pay.txt", bucket_name="acme-payroll"),
            call("s3_delete_objects", bucket="acme-reports", keys=["2026-09.txt"]),
            call("s3_list_keys", prefix="2026-09"),
            call("s3_read_key", key="2026-09.txt"),
        )

        self.run()

        assert set(model.tools) == {"s3_list_keys", "s3_read_key"}
        assert parameters(model.tools["s3_read_key"]) == {"key"}
        assert parameters(model.tools["s3_list_keys"]) & {"prefix", "bucket_name"} == {"prefix"}
        pinned, unknown, keys, report = model.results
        assert "bucket_name is fixed for this tool: call it again without it." in pinned
        assert (
            "Unknown tool name: 's3_delete_objects'. Available tools: 's3_list_keys', 's3_read_key'"
            in unknown
        )
        assert (json.loads(keys), json.loads(report)) == (["2026-09.txt"], SEPTEMBER)
        assert (buckets.reached(s3), set(buckets.signers(s3))) == ({"acme-reports"}, {"AKIAREADER"})
        assert {sent.method for sent in s3.requests} <= {"GET", "HEAD"}

    def test_a_missing_key_goes_back_to_the_model(self, model, s3):
        model.script(call("s3_read_key", key="2026-13.txt"))

        self.run()

        assert "An error occurred (404) when calling the HeadObject operation" in model.results[0]
        assert [(sent.method, sent.path) for sent in s3.requests] == [("HEAD", "/acme-reports/2026-13.txt")]


@pytest.mark.usefixtures("common_ai")
class TestTemplatedPostgresHook:
    @pytest.fixture(scope="class", params=["server", "stand_in"])
    @classmethod
    def port(cls, request):
        if request.param == "server" and not postgres.binaries():
            pytest.skip("PostgreSQL is not installed; the same tests run on a stand-in.")
        with getattr(postgres, request.param)() as port:
            yield port

    @pytest.fixture
    def point(self, port, connect):
        return lambda conn_id, database: connect(
            conn_id, conn_type="postgres", host="127.0.0.1", port=port, login="analyst", schema=database
        )

    def test_each_mapped_task_reads_its_own_customer(self, model, point):
        point("analytics_acme", "acme")
        point("analytics_globex", "globex")
        model.script(ORDERS_QUERY)

        airflow.run("documented_operators", "per_customer")

        for customer, order in postgres.ORDERS.items():
            [rows] = model.results_for(f"Summarize this month's orders for {customer}.")
            assert json.loads(rows) == {"columns": ["item", "quantity"], "rows": [list(order)]}

    def test_a_variable_chooses_the_connection(self, model, point):
        point("warehouse_production", "acme")
        point("warehouse_staging", "globex")
        os.environ["AIRFLOW_VAR_ENVIRONMENT"] = "staging"
        model.script(ORDERS_QUERY)

        airflow.run("documented_operators", "per_environment")

        assert json.loads(*model.results)["rows"] == [["laser", 7]]
