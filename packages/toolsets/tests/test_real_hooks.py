import copy
import json
import pickle
import sqlite3

import pytest
from pydantic_ai import DeferredToolRequests

from airflow_consult.toolsets import HookToolset


@pytest.fixture
def sqlite_hook(connection, tmp_path):
    for customer, total in (("acme", 12.5), ("globex", 99.0)):
        path = tmp_path / f"{customer}.db"
        sqlite3.connect(path).executescript(
            "create table orders (id, total, note);"
            f"insert into orders values (1, {total}, x'ff00'), (2, null, 'é')"
        )
        connection(f"orders_{customer}", conn_type="sqlite", host=str(path))
    return pytest.importorskip("airflow.providers.sqlite.hooks.sqlite").SqliteHook


def test_each_customer_gets_its_own_database(call, render, sqlite_hook):
    hook = sqlite_hook(sqlite_conn_id="orders_{{ customer }}")
    tools = HookToolset(hook, allowed_methods=["get_first"])
    totals = [
        call(render(tools, customer=customer), "get_first", sql="select total from orders")
        for customer in ("acme", "globex")
    ]
    assert [json.loads(total)["rows"] for total in totals] == [[[12.5]], [[99.0]]]
    assert hook.sqlite_conn_id == tools.conn_id == "orders_{{ customer }}"


@pytest.fixture
def s3_hook(connection, monkeypatch):
    import moto
    from airflow.providers.amazon.aws.hooks.s3 import S3Hook as hook

    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "the-workers-own")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "the-workers-secret")
    monkeypatch.setenv("AWS_DEFAULT_REGION", "us-east-1")
    connection("aws_reader", conn_type="aws", login="reader", password="readers-secret")
    with moto.mock_aws(config={"core": {"mock_credentials": False}}):
        client = hook("aws_reader").get_conn()
        for bucket in ("acme-reports", "acme-payroll"):
            client.create_bucket(Bucket=bucket)
            client.put_object(Bucket=bucket, Key="september.txt", Body=bucket.encode())
        yield hook


def reports(hook, **options):
    return HookToolset(
        hook,
        allowed_methods=["list_keys", "read_key"],
        pinned_arguments={"bucket_name": "acme-reports"},
        tool_name_prefix="s3_",
        **options,
    )


def test_a_pin_holds_the_agent_to_one_bucket(script, call, s3_hook):
    tools = reports(s3_hook(aws_conn_id="aws_reader"), max_retries=2)
    model = script(
        [("s3_read_key", {"key": "september.txt", "bucket_name": "acme-payroll"})],
        [("s3_delete_objects", {})],
        [("s3_list_keys", {"prefix": "sep", "from_datetime": "2020-01-01T00:00:00Z"})],
        [("s3_read_key", {"key": "september.txt"})],
    )
    model.agent(tools).run_sync("Go.")
    pinned, unknown, *results = model.seen
    assert "bucket_name is fixed for this tool: call it again without it." in pinned
    assert "Unknown tool name: 's3_delete_objects'" in unknown
    assert results == ['["september.txt"]', '"acme-reports"']
    assert list(model.tools["s3_read_key"].parameters_json_schema["properties"]) == ["key"]
    assert "(404) when calling the HeadObject" in call(
        tools, "s3_read_key", key="s3://acme-payroll/september.txt"
    )


@pytest.mark.parametrize("method", ["delete_objects", "generate_presigned_url"])
def test_a_pin_must_bind_every_method(s3_hook, method):
    with pytest.raises(ValueError, match=f"'bucket_name' is pinned, but S3Hook.{method} has no parameter"):
        HookToolset(s3_hook(), allowed_methods=["read_key", method], pinned_arguments={"bucket_name": "a"})


def test_a_pinned_argument_is_refused_before_approval_is_asked(script, s3_hook):
    model = script([("s3_read_key", {"key": "a", "bucket_name": "b"})], [("s3_read_key", {"key": "a"})])
    tools = reports(s3_hook("aws_reader")).approval_required()
    result = model.agent(tools, output_type=[str, DeferredToolRequests]).run_sync("Go.")
    assert [approval.args for approval in result.output.approvals] == [{"key": "a"}]
    assert "bucket_name is fixed" in model.seen[0]


def test_a_rendered_copy_of_a_used_hook_signs_with_its_own_connection(call, render, s3_hook):
    class Signer(s3_hook):
        def signs_as(self) -> list[str]:
            clients = (self.get_conn(), self.resource.meta.client)
            return [client._request_signer._credentials.access_key for client in clients]

    hook = Signer(aws_conn_id="aws_{{ tenant }}")
    assert hook.signs_as() == ["the-workers-own"] * 2
    tools = HookToolset(hook, allowed_methods=["signs_as"])
    assert json.loads(call(render(tools, tenant="reader"), "signs_as")) == ["reader"] * 2


@pytest.mark.usefixtures("_database")
def test_a_connection_that_is_not_there_never_means_the_workers_credentials(call, render, s3_hook):
    tools = reports(s3_hook(aws_conn_id="aws_{{ tenant }}"), recoverable=(Exception,))
    for missing in (
        render(tools, tenant="nobody"),
        render(tools, tenant="default"),
        reports(s3_hook("typo")),
    ):
        with pytest.raises(Exception, match=f"{missing.conn_id}.* isn't defined"):
            call(missing, "s3_list_keys")
    for unrendered in (tools, render(render(tools, tenant="{{ 'reader' }}"))):
        with pytest.raises(ValueError, match="still a template"):
            call(unrendered, "s3_list_keys")
    for asked_for in (s3_hook(), s3_hook(aws_conn_id=None)):
        assert call(reports(asked_for), "s3_list_keys") == '["september.txt"]'


def test_a_used_toolset_is_copied_and_pickled(call, s3_hook):
    tools = reports(s3_hook("aws_reader"))
    before = repr(tools)
    call(tools, "s3_list_keys")
    for twin in (copy.deepcopy(tools), pickle.loads(pickle.dumps(tools))):
        assert repr(twin) == before
        assert call(twin, "s3_list_keys") == '["september.txt"]'
    assert "acme-reports" not in before


def test_a_region_cannot_choose_googles_host(call):
    dataproc = pytest.importorskip("airflow.providers.google.cloud.hooks.dataproc")
    hook = object.__new__(dataproc.DataprocHook)  # Its constructor reads a connection.
    tools = HookToolset(hook, allowed_methods=["get_cluster"])
    (tool,) = tools.reach()
    assert set(tool.schema["properties"]) == {"region", "cluster_name", "project_id"}
    assert set(tool.withheld) == {"retry", "timeout", "metadata"}
    shown = call(tools, "get_cluster", region="127.0.0.1:1/", cluster_name="a", project_id="b")
    assert "such as us-central1" in shown
