"""Paths, cards and redirects: where requests go, and where they never do."""

import posixpath
from concurrent.futures import ThreadPoolExecutor
from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentTimeout
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators import Reply
from airflow_consult.devkit.emulators.a2a import A2AEmulator

CARD = "/.well-known/agent-card.json"


def card(*urls, binding="JSONRPC", version="1.0", **more):
    interfaces = [{"url": u, "protocolBinding": binding, "protocolVersion": version, **more} for u in urls]
    return Reply.json({"supportedInterfaces": interfaces})


def redirect(status, location):
    return Reply(status=status, headers={"Location": location})


@pytest.fixture
def elsewhere(start):
    """Another origin, which must get no request."""
    other = start(A2AEmulator())
    yield other
    assert other.connections_accepted == 0


@pytest.mark.parametrize(
    ("path", "card_path", "query"),
    [
        ("/", f"/base{CARD}", {}),
        (" billing/ ", f"/base/billing{CARD}", {}),
        ("/my agent", f"/base/my%20agent{CARD}", {}),
        ("/runtimes/arn%3Aa%2Fb", f"/base/runtimes/arn%3Aa%2Fb{CARD}", {}),
        (f"{CARD}?assistant_id=7", f"/base{CARD}", {"assistant_id": "7"}),
        ("/?assistant_id=7", f"/base{CARD}", {"assistant_id": "7"}),
        ("/.well-known/agent.json", "/base/.well-known/agent.json", {}),
        ("/protocols/a2a/agentCard/v1.0", "/base/protocols/a2a/agentCard/v1.0", {}),
    ],
)
def test_where_the_card_is_fetched(emulator, connect, ask, route, path, card_path, query):
    route(card_path, CARD)
    ask(A2AAgentHook(connect(host=f"{emulator.url}/base/")).agent(path))
    assert (emulator.requests[0].path, emulator.requests[0].query) == (card_path, query)


def test_a_card_at_any_other_path(agent, ask, route):
    route("/v1/card", CARD)
    assert ask(agent.hook.agent("/v1/card")).text


@pytest.mark.parametrize("reply", [Reply(status=404), Reply([b"<html>"]), Reply.json({"name": "No URL"})])
def test_a_missing_card_says_where_it_was_sought(emulator, agent, ask, route, reply):
    route("/billing", reply)
    with pytest.raises(ManagedAgentInvocationError, match=f"no agent card at {emulator.url}/billing{CARD}"):
        ask(agent.hook.agent("/billing"))


@pytest.mark.parametrize(
    "path",
    [
        *["..", "/../admin", "/a/./b", "/a/%2e%2e/b", "/a/%252E%252E/b", "/a/..%2fb", "/a\\..\\b", "/..;/b"],
        *["//127.0.0.1:1/a", "http://127.0.0.1:1/a", "/a#b", "/a\r\nX: 1", "/a%00", "/" + "a" * 3000],
    ],
    ids=lambda path: path[:20],
)
def test_a_path_that_could_leave_the_connection_is_refused_when_it_is_bound(path):
    with pytest.raises(ValueError, match="path"):
        A2AAgentHook("claims").agent(path)


def test_a_rendered_path_is_checked_too(emulator, agent, ask):
    with pytest.raises(ValueError, match="base path"):
        ask(agent.hook.agent("/{{ team }}").rendered(lambda _: "/../admin"))
    assert not emulator.requests


@settings(derandomize=True, deadline=None, suppress_health_check=list(HealthCheck), database=None)
@given(st.lists(st.sampled_from([*"/.?;@:\\ aé%", "..", "%2e", "%2F", "%25"]), max_size=8).map("".join))
def test_every_accepted_path_stays_under_the_base(emulator, connect, ask, path):
    try:
        agent = A2AAgentHook(connect(host=f"{emulator.url}/base")).agent(path)
    except ValueError:
        return
    emulator.requests.clear()
    with pytest.raises(ManagedAgentInvocationError, match="no agent card"):
        ask(agent)
    assert emulator.requests
    for request in emulator.requests:
        assert f"{posixpath.normpath(unquote(request.path))}/".startswith("/base/")


def test_an_agent_has_one_name_however_it_is_written():
    names = {A2AAgentHook("claims").agent(path).ref.name for path in ("/a", "a/", f"/a{CARD}")}
    assert names == {"claims/a"}


def test_the_card_is_fetched_once_and_connections_are_reused(emulator, ask):
    with ThreadPoolExecutor(64) as pool:
        list(pool.map(lambda _: ask(), range(64)))
    opened = emulator.connections_accepted
    ask()
    assert [request.path for request in emulator.requests].count(CARD) == 1
    assert emulator.connections_accepted == opened


def test_a_stalled_card_ends_at_the_deadline_and_is_fetched_again(emulator, ask, route):
    route(CARD, Reply().stalled())
    with pytest.raises(ManagedAgentTimeout):
        ask(timeout=0.5)
    assert eventually(lambda: not emulator.in_flight)
    route(CARD, CARD)
    assert ask().text


@pytest.mark.parametrize("emulator", ["0.3"], indirect=True)
@pytest.mark.parametrize(
    "fields",
    [
        {"url": "/rpc"},
        {"url": "/rpc", "protocolVersion": "0.2.6"},
        {"url": "/g", "preferredTransport": "GRPC", "additionalInterfaces": [{"url": "/rpc"}]},
        {"supportedInterfaces": [{"url": "/rpc", "protocolBinding": "JSONRPC", "protocolVersion": "0.3"}]},
    ],
)
def test_cards_that_mean_version_0_3(ask, route, fields):
    route(CARD, Reply.json(fields))
    assert ask().text


def test_every_request_names_the_cards_tenant(emulator, ask, route):
    route(CARD, card("/rpc", tenant="acme"))
    emulator.script(emulator.blocked())
    with pytest.raises(Exception, match="Which policy"):
        ask()
    assert [request.json()["params"]["tenant"] for request in emulator.requests[1:]] == ["acme"] * 3


@pytest.mark.parametrize(("binding", "version"), [("GRPC", "1.0"), ("JSONRPC", "2.0")])
def test_a_card_with_only_another_transport_says_so(emulator, ask, route, binding, version):
    route(CARD, card("/rpc", binding=binding, version=version))
    with pytest.raises(ManagedAgentInvocationError, match="speaks JSON-RPC") as caught:
        ask()
    assert f"only {binding} {version}" in str(caught.value)
    assert not emulator.invocations


@pytest.mark.parametrize(
    "url",
    ["http://{other}/rpc", "//{other}/rpc", "http://{own}@{other}/rpc", "https://{own}/rpc", "http://["],
)
def test_credentials_follow_no_card_to_another_origin(emulator, ask, route, elsewhere, url):
    route(CARD, card(url.format(own=f"127.0.0.1:{emulator.port}", other=f"127.0.0.1:{elsewhere.port}")))
    with pytest.raises(ManagedAgentInvocationError, match="card points to"):
        ask()


def test_the_interface_on_the_connections_origin_is_chosen(emulator, ask, route, elsewhere):
    route(CARD, card(f"{elsewhere.url}/rpc", f"{emulator.url}/rpc"))
    assert ask().text


def test_an_advertised_url_stands_for_the_connections_address(emulator, connect, ask, route, elsewhere):
    route(f"/base{CARD}", card(f"{elsewhere.url}/inner/rpc"))
    route("/base/rpc", "/rpc")
    hook = A2AAgentHook(connect(host=f"{emulator.url}/base"), advertised_url=f"{elsewhere.url}/inner/")
    assert ask(hook.agent("/")).text
    assert emulator.requests[-1].path == "/base/rpc"


@pytest.mark.parametrize("path", [CARD, "/rpc"])
def test_credentials_follow_no_redirect_to_another_origin(ask, route, elsewhere, path):
    route(path, redirect(307, elsewhere.url + path))
    with pytest.raises(ManagedAgentInvocationError, match="307"):
        ask()


@pytest.mark.parametrize(("path", "status"), [(CARD, 301), ("/rpc", 307), ("/rpc", 308)])
def test_a_redirect_within_the_origin_is_followed(emulator, ask, route, path, status):
    route(path, redirect(status, "/moved"))
    route("/moved", path)
    assert ask().text
    assert (len(emulator.invocations), emulator.connections_accepted) == (1, 1)


@pytest.mark.parametrize(("status", "message"), [(303, "303"), (307, "more than 5 times")])
def test_a_redirect_that_leads_nowhere_is_terminal(ask, route, status, message):
    route("/rpc", redirect(status, "/rpc"))
    with pytest.raises(ManagedAgentInvocationError, match=message):
        ask()


@pytest.mark.parametrize("path", ["/a%0Ab", "/a%E2%80%AEb", "/a%25E2%2580%258Bb"])
def test_an_encoded_unprintable_character_is_refused(path):
    with pytest.raises(ValueError, match="control character"):
        A2AAgentHook("claims").agent(path)
