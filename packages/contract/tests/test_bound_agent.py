"""A hook that implements only the three methods, and what binding adds to it."""

import asyncio
import contextvars
import functools
import signal
import socket
import threading
import urllib.request

import pytest

from airflow_consult.contract import (
    BaseManagedAgentHook,
    ManagedAgentCapabilities,
    ManagedAgentClient,
    ManagedAgentInvocationError,
    ManagedAgentRef,
    ManagedAgentRejected,
    ManagedAgentRequest,
    ManagedAgentResponse,
    ManagedAgentTimeout,
    ManagedAgentUsage,
    bucket_of,
)
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.scripted import ScriptedClient

REQUEST = ManagedAgentRequest(prompt="Hi")


class PlainHook(BaseManagedAgentHook):
    agent_platform = "plain"
    conn_name_attr = "plain_conn_id"

    def __init__(self, plain_conn_id="plain_default"):
        self.plain_conn_id = plain_conn_id

    def resolve_agent(self, agent):
        if " " in agent:
            raise ValueError(f"{agent!r} has a space")
        if agent == "unresolvable":
            raise LookupError("the look-up failed")
        return ManagedAgentRef(self.agent_platform, agent)

    def get_agent_capabilities(self, agent):
        return ManagedAgentCapabilities()

    def invoke_agent(self, agent, request):
        return ManagedAgentResponse(text=f"{self.plain_conn_id} {agent} {dict(request.vendor_options)}")


def test_a_bound_agent_is_a_client():
    agent = PlainHook().agent("claims")
    assert isinstance(agent, ManagedAgentClient)
    assert agent.invoke(REQUEST).answered_by == agent.ref == ManagedAgentRef("plain", "claims")
    assert asyncio.run(agent.ainvoke(REQUEST)) == agent.invoke(REQUEST)
    assert repr(agent) == "PlainHook('plain_default').agent('claims')"


def test_a_requests_options_override_the_bound_ones():
    agent = PlainHook().agent("claims", a=1, b=1)
    assert agent.invoke(ManagedAgentRequest(prompt="Hi", vendor_options={"b": 2})).text.endswith(
        "{'a': 1, 'b': 2}"
    )


def test_a_malformed_id_raises_when_bound():
    with pytest.raises(ValueError, match="has a space"):
        PlainHook().agent("two words")


def test_an_unresolved_identity_does_not_stop_the_call(caplog):
    assert PlainHook().agent("unresolvable").invoke(REQUEST).answered_by.platform == "unknown"
    assert "the look-up failed" in caplog.text


def test_what_the_agent_cannot_do_is_refused():
    agent = PlainHook().agent("claims")
    with pytest.raises(ValueError, match="keeps no conversations"):
        agent.invoke(ManagedAgentRequest(prompt="Hi", session_id="earlier"))
    with pytest.raises(ValueError, match="cannot run in the background"):
        agent.submit(REQUEST)
    with pytest.raises(TypeError, match=r"Pass ManagedAgentRequest\(prompt=...\)"):
        agent.invoke("Hi")


def test_templates_are_rendered_on_a_copy_and_refused_unrendered():
    agent = PlainHook("{{ conn }}").agent("{{ name }}")
    rendered = agent.rendered({"{{ conn }}": "acme\n", "{{ name }}": "claims"}.get)
    assert rendered.invoke(REQUEST).text == "acme claims {}"
    with pytest.raises(ManagedAgentInvocationError, match="still a template"):
        agent.invoke(REQUEST)


def test_a_rendered_hook_shares_no_cached_client():
    class CachingHook(PlainHook):
        @functools.cached_property
        def client(self):
            return f"client of {self.plain_conn_id}"

    hook = CachingHook("{{ conn }}")
    assert hook.client == "client of {{ conn }}"
    assert hook.agent("claims").rendered(lambda _: "acme").hook.client == "client of acme"


def test_an_empty_answer_is_an_error():
    with pytest.raises(ManagedAgentInvocationError, match="empty answer"):
        ScriptedClient(" ").invoke(REQUEST)


def test_the_hook_sees_the_callers_context():
    tenant = contextvars.ContextVar("tenant")
    tenant.set("acme")
    assert ScriptedClient(lambda _: tenant.get()).invoke(REQUEST).text == "acme"


def test_the_deadline_holds_for_a_hook_that_ignores_it():
    stuck = threading.Event()
    with pytest.raises(
        ManagedAgentTimeout, match=r"agent on scripted did not answer within 0\.05 s"
    ) as caught:
        ScriptedClient(lambda _: stuck.wait()).invoke(ManagedAgentRequest(prompt="Hi", timeout=0.05))
    stuck.set()
    assert bucket_of(caught.value) == "transient"


@pytest.mark.parametrize("scheme", ["http", "https"])
def test_the_deadline_closes_any_librarys_socket_and_stops_its_retries(scheme):
    """With https the stall is in the TLS handshake."""
    ended = threading.Event()

    def retry_for_ever(_):
        try:
            while True:
                try:  # noqa: SIM105
                    urllib.request.urlopen(f"{scheme}://127.0.0.1:{silent.getsockname()[1]}")
                except Exception:
                    pass
        finally:
            ended.set()

    with socket.create_server(("127.0.0.1", 0)) as silent:
        with pytest.raises(ManagedAgentTimeout):
            ScriptedClient(retry_for_ever).invoke(ManagedAgentRequest(prompt="Hi", timeout=1))
        assert ended.wait(10)
        silent.accept()[0].close()
        silent.setblocking(False)
        with pytest.raises(BlockingIOError):
            silent.accept()


def test_a_task_timeout_is_not_swallowed_and_aborts_the_call():
    from airflow_consult.contract.adapter import current_scope

    class TaskTimeout(BaseException):
        pass

    def time_out(*_):
        raise TaskTimeout

    def work(_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGUSR1)
        current_scope().sleep(60)

    previous = signal.signal(signal.SIGUSR1, time_out)
    try:
        with pytest.raises(TaskTimeout):
            ScriptedClient(work).invoke(REQUEST)
    finally:
        signal.signal(signal.SIGUSR1, previous)
    assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))


def test_metrics_count_tokens_failures_and_time(metrics):
    agent = ScriptedClient(
        ManagedAgentResponse("Yes", usage=ManagedAgentUsage(11, 7)), ManagedAgentRejected()
    )
    agent.invoke(REQUEST)
    with pytest.raises(ManagedAgentRejected):
        agent.invoke(REQUEST)
    platform = {"platform": "scripted"}
    assert [metric for metric in metrics if metric[0] != "duration"] == [
        ("input_tokens", 11, platform),
        ("output_tokens", 7, platform),
        ("failed", 1, {**platform, "bucket": "rejected"}),
    ]
    assert [tags["outcome"] for name, _, tags in metrics if name == "duration"] == ["answered", "rejected"]


def test_airflows_real_stats_take_our_metrics(caplog):
    pytest.importorskip("airflow")
    ScriptedClient(ManagedAgentResponse("Yes", usage=ManagedAgentUsage(11, 7))).invoke(REQUEST)
    assert "Could not send the metric" not in caplog.text


def test_a_hooks_own_kind_of_ref_is_kept():
    class Ref(ManagedAgentRef):
        pass

    class Hook(PlainHook):
        def resolve_agent(self, agent):
            return Ref("plain", agent)

    assert type(Hook().agent("claims").invoke(REQUEST).answered_by) is Ref
