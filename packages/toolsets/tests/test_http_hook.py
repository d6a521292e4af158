import inspect
import json
import threading

import pytest

from airflow_consult.contract import ManagedAgentTimeout
from airflow_consult.toolsets import HookToolset

http = pytest.importorskip("airflow.providers.http.hooks.http")
JSON = {"Content-Type": "application/json"}


@pytest.fixture
def api(serve, connection):
    server = serve()
    extra = {"X-Api-Key": "key-of-the-api"}
    connection(
        "my_api", conn_type="http", host=f"{server.url}/v1", login="me", password="hunter2", extra=extra
    )
    return server


def tools(kind=http.HttpHook, **options):
    return HookToolset(kind(method="GET", http_conn_id="my_api"), allowed_methods=["run"], **options)


@pytest.mark.parametrize(
    ("headers", "body", "expected"),
    [
        (JSON, b'{"id": 1}', {"id": 1}),
        (JSON, b"not JSON", "not JSON"),
        ({"Content-Type": "text/plain"}, "é".encode(), "é"),
        ({"Content-Type": "text/plain; charset=latin-1"}, b"\xe9", "é"),
        ({"Content-Type": "image/png", "Set-Cookie": "a=b"}, b"\x89PNG", {"base64": "iVBORw=="}),
    ],
)
def test_the_model_gets_the_status_and_the_body(call, api, headers, body, expected):
    api.routes["/v1/claims"] = 201, headers, body
    shown = call(tools(), "run", endpoint="claims", data={"q": "a/../b"})
    assert json.loads(shown) == {"status": 201, "body": expected}
    assert [request.path for request in api.requests] == ["/v1/claims?q=a%2F..%2Fb"]


def test_the_connections_password_is_masked_in_a_body(call, api):
    api.routes["/v1/me"] = 200, JSON, b'{"password": "hunter2"}'
    assert json.loads(call(tools(), "run", endpoint="me"))["result"]["body"] == {"password": "***"}


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("status", [400, 404, 422])
def test_a_rejected_request_comes_back_with_its_body(call, api, method, status):
    api.routes["/v1/claims"] = status, JSON, b'{"error": "No such field for hunter2."}'
    shown = call(
        HookToolset(http.HttpHook(method, "my_api"), allowed_methods=["run"]), "run", endpoint="claims"
    )
    assert str(status) in shown
    assert "No such field for ***." in shown


@pytest.mark.parametrize(("status", "options"), [(401, {}), (403, {}), (500, {}), (404, {"recoverable": ()})])
def test_any_other_failure_ends_the_run(call, api, status, options):
    api.routes["/v1/claims"] = status, {}, b""
    with pytest.raises(Exception, match=f"^{status}:"):
        call(tools(**options), "run", endpoint="claims")


def test_only_the_endpoint_and_the_data_are_offered(call, api):
    hook = http.HttpHook(http_conn_id="my_api")
    toolset = HookToolset(hook, allowed_methods=["run"], tool_name_prefix="http_")
    assert list(toolset.reach()[0].schema["properties"]) == ["endpoint", "data"]
    call(toolset, "http_run", endpoint="claims", data="text")
    assert [(request.command, request.body) for request in api.requests] == [("POST", b"text")]


@pytest.mark.parametrize(
    "endpoint",
    [
        "{other}/x",
        " {other}/x",
        "//{address}/x",
        "\\\\{address}/x",
        "..",
        "../admin",
        "/a/../../admin",
        "..\\admin",
        "..;/admin",
        "%2e%2E/admin",
        ".%2e%2fadmin",
        "%252e%252e/admin",
        "..%5cadmin",
        ".\t./admin",
        "a\r\nHost: b",
    ],
)
def test_an_endpoint_cannot_leave_the_base_url(call, api, serve, endpoint):
    other = serve()
    shown = call(tools(), "run", endpoint=endpoint.format(other=other.url, address=other.address))
    assert "under the API's base URL" in shown
    assert api.requests == other.requests == []


@pytest.mark.parametrize("base", ["", "/", "/v1", "/v1/"])
def test_an_endpoint_cannot_extend_the_host_or_the_last_segment(run, serve, connection, base):
    api, other = serve(), serve()
    connection("my_api", conn_type="http", host=api.url + base)
    endpoints = [f"@{other.address}/x", "0/x", "-admin", "a..b/c.json?next=../x", "projects/a%2Fb", None]
    run(tools(), [("run", {"endpoint": endpoint}) for endpoint in endpoints])
    assert other.requests == []
    assert [f"{request.path}/".startswith(f"{base.rstrip('/')}/") for request in api.requests] == [True] * 6


def test_a_connection_without_a_host_is_refused(call, serve, connection):
    other = serve()
    connection("my_api", conn_type="http", login="me", password="hunter2")
    with pytest.raises(ValueError, match="has no host"):
        call(tools(), "run", endpoint=f"{other.address}/x")
    assert other.requests == []


def test_a_redirect_is_followed_only_under_the_base_url(call, api, serve):
    other = serve()
    api.routes["/v1/old"] = 301, {"Location": "new"}, b""
    assert json.loads(call(tools(), "run", endpoint="old")) == {"status": 200, "body": "ok"}
    for location in (f"{other.url}/v1/x", f"//{other.address}/v1/x", "/admin", "/v1-admin", "%2e%2e/admin"):
        api.routes["/v1/new"] = 307, {"Location": location}, b""
        assert json.loads(call(tools(), "run", endpoint="old")) == {
            "status": 307,
            "location": location,
            "body": "",
        }
    assert {request.path for request in api.requests} == {"/v1/old", "/v1/new"}
    assert other.requests == []


def test_a_subclass_that_builds_the_endpoint_is_confined_too(call, api):
    class Claims(http.HttpHook):
        def get_claim(self, claim: str):
            return self.run(f"claims/{claim}").text

    toolset = HookToolset(Claims("GET", "my_api"), allowed_methods=["get_claim"])
    assert "may not climb out" in call(toolset, "get_claim", claim="../../admin")
    assert call(toolset, "get_claim", claim="4411") == '"ok"'
    assert [request.path for request in api.requests] == ["/v1/claims/4411"]


@pytest.mark.parametrize(
    "name", ["Host", "hOST ", "X-Forwarded-Host", "X-Original-URL", "X-HTTP-Method-Override"]
)
def test_exposed_headers_still_cannot_route_the_request(call, api, name):
    toolset = tools(exposed_arguments=["headers"])
    assert "cannot be set" in call(toolset, "run", headers={name: "other"})
    call(toolset, "run", headers={"Accept": "text/csv"})
    assert [request.headers["Accept"] for request in api.requests] == ["text/csv"]


def test_an_endless_body_is_fetched_only_up_to_the_limit(call, api):
    def endless(request):
        request.wfile.write(b'HTTP/1.0 200 OK\r\nContent-Type: application/json\r\n\r\n{"rows": [')
        while True:
            request.wfile.write(b'{"id": 1234},' * 1000)

    api.routes["/v1/rows"] = endless
    cut = json.loads(call(tools(max_result_chars=2000), "run", endpoint="rows"))
    rows = cut["result"]["body"]["rows"]
    assert rows == [{"id": 1234}] * len(rows)
    assert f"result.body.rows shows {len(rows)} items, and there may be more" in cut["truncated"]
    assert len(rows) > 100


def test_a_timeout_shuts_the_socket(call, api):
    hung_up = threading.Event()
    api.routes["/v1/slow"] = lambda request: request.rfile.read(1) or hung_up.set()
    with pytest.raises(ManagedAgentTimeout, match="The tool run did not answer within 2 s"):
        call(tools(timeout=2), "run", endpoint="slow")
    assert hung_up.wait(30)


def test_the_async_hook_is_read_and_confined(call, api, serve):
    session = inspect.signature(http.HttpAsyncHook.run).parameters.get("session")
    if session is None or session.default is session.empty:
        pytest.skip("This release of the HTTP provider leaves the session to the caller.")
    other = serve()
    api.routes["/v1/big"] = 200, {}, b"x" * 90_000
    api.routes["/v1/away"] = 302, {"Location": other.url}, b""
    toolset = tools(http.HttpAsyncHook)
    assert json.loads(call(toolset, "run", endpoint="big")) == {"status": 200, "body": "x" * 90_000}
    assert json.loads(call(toolset, "run", endpoint="away"))["status"] == 302
    assert "under the API's base URL" in call(toolset, "run", endpoint="../admin")
    api.routes["/v1/gone"] = 404, {}, b"Moved to the archive."
    assert "Moved to the archive." in call(toolset, "run", endpoint="gone")
    assert other.requests == []
