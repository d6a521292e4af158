"""An HTTP connection means here what it means to Apache's HttpHook."""

import ssl
import subprocess
import sys

import pytest
import trustme

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.devkit.emulators.a2a import A2AEmulator

CARD = "/.well-known/agent-card.json"
OPTIONS = {"timeout": 5, "stream": False, "max_redirects": 3, "allow_redirects": True, "verify": False}


@pytest.mark.parametrize(
    "fields",
    [
        {"host": "127.0.0.1", "port": "{port}"},
        {"host": "127.0.0.1:{port}", "schema": "http"},
        {"host": "http://127.0.0.1:{port}", "schema": "https"},
        {"host": "http://127.0.0.1:{port}/base/v2"},
        {"host": "http://ada:lovelace@127.0.0.1:{port}", "extra": {}},
        {"login": "ada", "password": "p@ss:word"},
        {"password": "no login, so unused"},
        {"extra": {"X-Api-Key": "key", "User-Agent": "claims", **OPTIONS}},
    ],
)
def test_a_request_is_the_one_that_http_hook_makes(emulator, connect, fields):
    from airflow.providers.http.hooks.http import HttpHook

    conn_id = connect(
        **{k: v.format(port=emulator.port) if isinstance(v, str) else v for k, v in fields.items()}
    )
    HttpHook("GET", conn_id).run("/a", extra_options={"check_response": False})
    with A2AAgentHook(conn_id).get_conn() as client:
        client.get("/a")

    def essentials(request):
        headers = {name: value for name, value in request.headers.items() if "python-" not in value}
        return request.path, headers | {"accept-encoding": None}

    apaches, ours = emulator.requests
    assert essentials(ours) == essentials(apaches)


def test_basic_auth_and_headers_reach_the_card_and_the_agent(emulator, connect, ask):
    emulator.authorization = "Basic YWRhOmxvdmVsYWNl"
    conn_id = connect(login="ada", password="lovelace", extra={"X-Team": " claims\n", "X-Try": 2})
    ask(A2AAgentHook(conn_id).agent("/"))
    assert {(r.headers["x-team"], r.headers["x-try"]) for r in emulator.requests} == {("claims", "2")}


@pytest.mark.parametrize(
    ("uri", "address"),
    [("https://127.0.0.1:1", "https://127.0.0.1:1"), ("http://127.0.0.1:1/https", "https://127.0.0.1:1")],
)
def test_a_connection_written_as_a_uri(monkeypatch, uri, address):
    monkeypatch.setenv("AIRFLOW_CONN_URI", uri)
    assert A2AAgentHook("uri").get_conn().base_url == address


@pytest.mark.parametrize("host", ["127.0.0.1/base", "http://127.0.0.1/base"])
def test_a_port_goes_before_the_base_path(connect, host):
    client = A2AAgentHook(connect(host=host, port=1)).get_conn()
    assert client.base_url == "http://127.0.0.1:1/base/"


@pytest.mark.parametrize(
    ("fields", "fault"),
    [
        ({"host": None}, "no host"),
        ({"host": "127.0.0.1:port"}, "makes no URL"),
        ({"host": "127.0.0.1", "schema": "ftp"}, "schema 'ftp'"),
        ({"host": "127.0.0.1/?key=hunter2"}, "query"),
        ({"extra": {"X-Key": "hunter2\nX-More: 1"}}, "extra 'X-Key'"),
        ({"extra": {"headers": {"X-Key": "hunter2"}}}, "extra 'headers'"),
        ({"extra": {"srv_lookup": True}}, "srv_lookup"),
        ({"extra": {"proxies": {"http": "ftp://ada:hunter2@127.0.0.1"}}}, "proxy"),
        ({"host": "https://127.0.0.1", "extra": {"verify": "missing.pem"}}, "verify or cert"),
        ({"host": "https://127.0.0.1", "extra": {"cert": 7}}, "verify or cert"),
    ],
)
def test_an_unusable_connection_is_terminal_and_shows_no_secret(emulator, connect, ask, fields, fault):
    with pytest.raises(ManagedAgentInvocationError, match=f"connection 'claims' .*{fault}") as caught:
        ask(A2AAgentHook(connect(port=emulator.port, **fields)).agent("/"))
    assert "hunter2" not in str(caught.value)
    assert not emulator.requests


class TestTls:
    @pytest.fixture
    def authority(self, tmp_path):
        authority = trustme.CA()
        authority.cert_pem.write_to_path(tmp_path / "ca.pem")
        return authority

    @pytest.fixture
    def emulator(self, start, authority):
        context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
        authority.issue_cert("127.0.0.1").configure_cert(context)
        authority.configure_trust(context)
        return start(A2AEmulator(tls=context))

    @pytest.fixture
    def ask_with(self, emulator, connect, ask):
        return lambda **extra: ask(
            A2AAgentHook(connect(extra=emulator.connection["extra"] | extra)).agent("/")
        )

    def test_an_untrusted_server_gets_nothing(self, emulator, ask_with):
        with pytest.raises(ManagedAgentInvocationError, match="certificate is not trusted"):
            ask_with()
        assert not emulator.requests

    def test_ways_to_trust_it(self, ask_with, tmp_path, monkeypatch):
        for extra in ({"verify": str(tmp_path / "ca.pem")}, {"verify": False}, {"verify_ssl": "False"}):
            assert ask_with(**extra).text
        monkeypatch.setenv("REQUESTS_CA_BUNDLE", str(tmp_path / "ca.pem"))
        assert ask_with().text

    def test_a_client_certificate(self, emulator, ask_with, authority, tmp_path):
        emulator.tls.verify_mode = ssl.CERT_REQUIRED
        ca, both, cert, key = (str(tmp_path / f"{name}.pem") for name in ("ca", "both", "cert", "key"))
        issued = authority.issue_cert("worker")
        issued.private_key_and_cert_chain_pem.write_to_path(both)
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        assert ask_with(verify=ca, cert=both).text == ask_with(verify=ca, cert=[cert, key]).text


@pytest.mark.parametrize(
    ("extra", "in_environment", "is_proxied"),
    [
        (lambda proxy: {"proxies": {"http": proxy}}, False, True),
        (lambda proxy: {"proxies": {"https": proxy}}, False, False),
        (lambda proxy: {"proxy": proxy}, False, True),
        (lambda proxy: {}, True, True),
        (lambda proxy: {"trust_env": False}, True, False),
    ],
)
def test_proxies(emulator, connect, ask, route, monkeypatch, extra, in_environment, is_proxied):
    """The emulator is its own proxy, and a proxy is sent the whole URL."""
    for name in ("no_proxy", "NO_PROXY"):
        monkeypatch.delenv(name, raising=False)
    monkeypatch.setenv("http_proxy", emulator.url if in_environment else "")
    for path in (CARD, "/rpc"):
        route(emulator.url + path, path)
    ask(A2AAgentHook(connect(extra=emulator.connection["extra"] | extra(emulator.url))).agent("/"))
    assert {request.path.startswith("http://") for request in emulator.requests} == {is_proxied}


def test_a_dag_file_imports_no_client():
    program = """
import sys
from airflow_consult.a2a import A2AAgentHook
A2AAgentHook("claims").agent("/")
print([name for name in sys.modules if name.endswith(("a2a._connection", "adapter.http", "hooks.http"))])
"""
    assert subprocess.check_output([sys.executable, "-c", program], text=True).splitlines()[-1] == "[]"


def test_without_the_contract_the_hook_gives_its_client_and_names_the_extra(agent):
    program = """
import sys
from airflow.providers.http.hooks.http import HttpHook  # Airflow loads every installed provider first.
sys.modules["airflow_consult.contract"] = None
from airflow_consult.a2a import A2AAgentHook
print(A2AAgentHook("claims").get_conn().get("/.well-known/agent-card.json").json()["name"])
A2AAgentHook("claims").agent("/")
"""
    result = subprocess.run([sys.executable, "-c", program], text=True, capture_output=True)
    assert "Emulator" in result.stdout
    assert "AirflowOptionalProviderFeatureException" in result.stderr
    assert "airflow-consult-a2a[contract]" in result.stderr
