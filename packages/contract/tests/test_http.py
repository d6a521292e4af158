"""The kit closes a response on every path."""

import pytest

from airflow_consult.contract import ManagedAgentRef
from airflow_consult.contract.adapter import AgentOptions, Exchange

httpx2 = pytest.importorskip("httpx2")
http = pytest.importorskip("airflow_consult.contract.adapter.http")


@pytest.fixture
def call():
    return Exchange("claims", ManagedAgentRef("acme", "claims"), AgentOptions(max_response_bytes=50))


def reply(status, body=b"{}"):
    request = httpx2.Request("GET", "http://127.0.0.1/")
    return httpx2.Response(status, content=iter([body]), request=request)


def api_giving(response, call):
    return http.Api(
        httpx2.Client(base_url="http://127.0.0.1", transport=httpx2.MockTransport(lambda _: response)), call
    )


@pytest.mark.parametrize("status", [302, 400, 429, 503])
def test_judging_a_failure_closes_it(call, status):
    response = reply(status, b"x" * 100_000)
    with pytest.raises(Exception, match=str(status)):
        http.judge(response, call)
    assert response.is_closed


def test_a_body_that_is_too_large_is_closed(call):
    response = reply(200, b"x" * 100)
    with pytest.raises(Exception, match="max_response_bytes"):
        api_giving(response, call).fetch("GET", "/")
    assert response.is_closed


def test_a_body_that_is_never_read_is_closed(call):
    response = reply(200)
    with api_giving(response, call).open("GET", "/"):
        assert not response.is_closed
    assert response.is_closed


def test_a_tolerated_status_gives_nothing(call):
    assert api_giving(reply(404), call).fetch("GET", "/", tolerate=[404]) is None


def test_an_error_does_not_quote_the_calls_secrets(call):
    call.secrets = ["hunter22"]
    with pytest.raises(Exception, match=r"Bad key \*\*\*"), call.sorting_errors():
        api_giving(reply(401, b"Bad key hunter22"), call).end("DELETE", "/")
