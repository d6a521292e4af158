import asyncio
import copy
import json
import pickle
import signal
import threading
import time
import urllib.request

import pytest
from pydantic_ai import ModelRetry, UnexpectedModelBehavior

from airflow_consult.contract import (
    BaseManagedAgentHook,
    FailoverManagedAgentClient,
    ManagedAgentCapabilities,
    ManagedAgentInvocationError,
    ManagedAgentRef,
    ManagedAgentRejected,
    ManagedAgentResponse,
    ManagedAgentTimeout,
)
from airflow_consult.contract.adapter import current_scope
from airflow_consult.devkit.scripted import ScriptedClient
from airflow_consult.toolsets import BaseManagedAgentToolset, ManagedAgentToolset

ASK = ("ask", {"prompt": "Is claim 4411 covered?"})


class Hook(BaseManagedAgentHook):
    conn_name_attr = "conn_id"
    agent_platform = "test"

    def __init__(self, answer=None, conn_id="main"):
        self.answer, self.conn_id = answer, conn_id

    def resolve_agent(self, agent):
        return ManagedAgentRef("test", agent)

    def get_agent_capabilities(self, agent):
        return ManagedAgentCapabilities()

    def check_agent_options(self, options):
        if "endpoint" in options:
            raise ValueError("endpoint is not an option.")

    def invoke_agent(self, agent, request):
        if self.conn_id == "down":
            raise ConnectionRefusedError
        text = self.answer(request) if self.answer else f"{agent} via {self.conn_id}"
        return ManagedAgentResponse(text, raw={"trace": "private"})


class Own(BaseManagedAgentToolset):
    agent_ref = ManagedAgentRef("own", "analyst")


def toolset(answer=None, **options):
    return ManagedAgentToolset(Hook(answer).agent("claims"), tool_name="ask", **options)


def raising(error):
    def answer(request):
        raise error

    return answer


class Stall:
    """An agent that opens a session and never answers."""

    def __init__(self, then=None, calls=1):
        self.released, self.started = [], threading.Barrier(calls, action=then)

    def __call__(self, request):
        current_scope().release_later("session", lambda: self.released.append(request.prompt))
        self.started.wait(60)
        current_scope().sleep(120)


@pytest.fixture
def counted(monkeypatch):
    try:
        from airflow.sdk.observability.stats import Stats
    except ImportError:
        from airflow.stats import Stats
    counts = []
    monkeypatch.setattr(Stats, "incr", lambda name, count, tags: counts.append((name, tags)), raising=False)
    return counts


def test_the_model_sees_one_tool_and_only_the_answer(script, counted):
    requests = []
    model = script([ASK])
    tools = toolset(lambda request: requests.append(request) or "Yes.", timeout=9, vendor_options={"a": 1})
    model.agent(tools).run_sync("Go.")
    assert model.seen == ["Yes."]
    assert list(model.tools["ask"].parameters_json_schema["properties"]) == ["prompt"]
    assert [(r.prompt, r.timeout, dict(r.vendor_options)) for r in requests] == [
        (ASK[1]["prompt"], 9, {"a": 1})
    ]
    assert counted == [("managed_agent.served", {"tool": "ask", "platform": "test"})]


@pytest.mark.parametrize(
    ("given", "shown"), [(None, "Ask claims agent"), (" ", "Ask claims agent"), ("Hi.", "Hi.")]
)
def test_description_falls_back_to_the_name(given, shown):
    client = Hook().agent("claims")
    (tool,) = ManagedAgentToolset(client, tool_name="ask_claims_agent", description=given).reach()
    assert (tool.description, tool.client) == (shown, client)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tool_name": "ask claims"}, "'ask claims' cannot name a tool"),
        ({"tool_name": ""}, "must not be empty"),
        ({"timeout": -1}, "timeout must be a positive"),
        ({"max_retries": -1}, "max_retries must be 0 or more"),
        ({"max_concurrency": 0}, "max_concurrency must be 1 or more"),
        ({"max_result_chars": "9"}, "max_result_chars must be a whole number"),
        ({"replayable": "False"}, "replayable must be True or False"),
        ({"vendor_options": {"endpoint": "x"}}, "endpoint is not an option"),
        ({"client": Hook()}, r"Pass hook.agent\(...\)"),
    ],
)
def test_mistakes_are_refused_in_the_dag_file(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ManagedAgentToolset(**{"client": Hook().agent("claims"), "tool_name": "ask", **options})


@pytest.mark.parametrize("arguments", [{}, {"prompt": " "}, {"prompt": 1}, {"prompt": "a", "agent": "other"}])
def test_a_bad_call_goes_back_to_the_model_unsent(call, arguments):
    assert "exactly one argument" in call(toolset(raising(AssertionError())), "ask", **arguments)


def test_a_rejection_is_rephrased_within_max_retries(run):
    rejects = raising(ManagedAgentRejected("Which claim?"))
    assert "Which claim?" in run(toolset(rejects), [ASK])[0]
    with pytest.raises(UnexpectedModelBehavior):
        run(toolset(rejects), [ASK], [ASK])
    with pytest.raises(UnexpectedModelBehavior):
        run(toolset(rejects, max_retries=0), [ASK])


@pytest.mark.parametrize(
    "error", [ManagedAgentInvocationError("No such agent."), ConnectionResetError("reset")]
)
def test_other_errors_fail_the_run_unchanged(run, counted, error):
    with pytest.raises(type(error)) as caught:
        run(toolset(raising(error)), [ASK])
    assert caught.value is error
    assert "managed_agent.served" not in dict(counted)


def test_a_group_is_served_as_failover_with_a_timeout_for_each_member(run, counted):
    group = FailoverManagedAgentClient([Hook(Stall()).agent("a"), Hook().agent("b")])
    assert run(ManagedAgentToolset(group, tool_name="ask", timeout=1), [ASK]) == ["b via main"]
    assert dict(counted)["managed_agent.served"] == {"tool": "ask", "platform": "failover"}


def test_answers_and_rejections_are_masked_and_then_cut(run, secret):
    text = f"{'x' * 90}{secret('hunter2-hunter2')}" * 10
    (answer,) = run(toolset(lambda _: text, max_result_chars=200), [ASK])
    (rejection,) = run(toolset(raising(ManagedAgentRejected(text)), max_result_chars=200), [ASK])
    assert len(answer) <= 200
    start, masked, cut = answer.split("\n\n")
    assert start.rstrip("x") == f"{'x' * 90}***"
    assert masked == "[Text that matches a secret is shown as ***.]"
    assert cut == "[Truncated: the whole text has 1,050 characters.]"
    assert "hunter" not in rejection
    assert "Truncated" in rejection
    assert run(toolset(lambda _: "y" * 200_000, max_result_chars=None), [ASK]) == ["y" * 200_000]


def test_a_nul_is_mended_for_the_journal(run):
    assert run(toolset(lambda _: "a\0b"), [ASK]) == ["a\ufffdb"]
    assert "a\ufffdb" in run(toolset(raising(ManagedAgentRejected("a\0b"))), [ASK])[0]


@pytest.mark.parametrize("calls", [64, 256])
def test_every_call_of_a_step_is_in_flight_at_once(run, calls):
    together = threading.Barrier(calls)

    def answer(request):
        together.wait(60)
        return request.prompt

    prompts = [str(number) for number in range(calls)]
    assert run(toolset(answer), [("ask", {"prompt": prompt}) for prompt in prompts]) == prompts


def test_max_concurrency_bounds_the_calls(run):
    together, running, counts = threading.Barrier(3), [], []

    def answer(request):
        running.append(request)
        counts.append(len(running))
        together.wait(60)
        running.pop()
        return "ok"

    run(toolset(answer, max_concurrency=3), [ASK] * 12)
    assert max(counts) == 3


def test_cancelling_the_run_releases_sessions_and_sends_nothing_new(script):
    started, standby = threading.Event(), []
    stall = Stall(started.set, calls=2)
    group = FailoverManagedAgentClient([Hook(stall).agent("a"), Hook(standby.append).agent("b")])
    tools = ManagedAgentToolset(group, tool_name="ask", max_concurrency=2)
    agent = script([("ask", {"prompt": prompt}) for prompt in "123"]).agent(tools)

    async def cancel():
        task = asyncio.create_task(agent.run("Go."))
        await asyncio.to_thread(started.wait, 60)
        task.cancel()
        await task

    with pytest.raises(asyncio.CancelledError):
        asyncio.run(cancel())
    assert (sorted(stall.released), standby) == (["1", "2"], [])


def test_a_kill_waits_for_a_release_that_has_begun(run):
    released = []

    def release():
        time.sleep(0.1)
        signal_the_main_thread(signal.SIGTERM)()
        time.sleep(0.2)
        released.append(True)

    with pytest.raises(SystemExit):
        run(toolset(lambda _: current_scope().release_later("session", release) or "Yes."), [ASK])
    assert released


def signal_the_main_thread(number):
    return lambda: signal.pthread_kill(threading.main_thread().ident, number)


@pytest.fixture
def handle():
    previous = {}
    yield lambda number, handler: previous.setdefault(number, signal.signal(number, handler))
    for number, handler in previous.items():
        signal.signal(number, handler)


@pytest.fixture
def time_out():
    class AirflowTaskTimeout(BaseException):
        """As Airflow defines it, in a module that differs from release to release."""

    def time_out(*args):
        raise AirflowTaskTimeout("Timeout")

    time_out.error = AirflowTaskTimeout
    return time_out


def test_a_task_timeout_ends_the_run_and_its_calls(run, handle, time_out):
    handle(signal.SIGALRM, time_out)
    stall = Stall(signal_the_main_thread(signal.SIGALRM), calls=3)
    with pytest.raises(time_out.error):
        run(toolset(stall), [ASK] * 3)
    assert len(stall.released) == 3


def test_a_task_timeout_that_lands_in_a_loop_callback_is_not_lost(script, handle, time_out):
    async def main():
        loop = asyncio.get_running_loop()
        stalls.append(Stall(lambda: loop.call_soon_threadsafe(signal.raise_signal, signal.SIGALRM)))
        await script([ASK]).agent(toolset(stalls[0])).run("Go.")

    stalls = []
    handle(signal.SIGALRM, time_out)
    with pytest.raises(time_out.error):
        asyncio.run(main())
    assert len(stalls[0].released) == 1


def test_a_task_timeout_ends_a_run_whose_loop_is_blocked(run, handle, time_out):
    class Blocks(Own):
        async def invoke(self, prompt):
            signal.raise_signal(signal.SIGALRM)
            time.sleep(120)

    handle(signal.SIGALRM, time_out)
    start = time.monotonic()
    with pytest.raises(time_out.error):
        run(Blocks(tool_name="ask"), [ASK])
    assert time.monotonic() - start < 60
    assert signal.getsignal(signal.SIGALRM) is time_out


@pytest.mark.parametrize("has_handler", [True, False])
def test_a_kill_ends_the_run_though_airflow_3_raises_nothing(run, handle, has_handler):
    killed = []
    handler = (lambda *args: killed.append(True)) if has_handler else signal.SIG_DFL
    handle(signal.SIGTERM, handler)
    stall = Stall(signal_the_main_thread(signal.SIGTERM), calls=3)
    with pytest.raises(SystemExit, match="143"):
        run(toolset(stall), [ASK] * 3)
    assert (len(stall.released), bool(killed)) == (3, has_handler)
    assert signal.getsignal(signal.SIGTERM) is handler


def test_a_kill_keeps_the_error_that_airflow_2_raises(run, handle, time_out):
    handle(signal.SIGTERM, time_out)
    stall = Stall(signal_the_main_thread(signal.SIGTERM))
    with pytest.raises(time_out.error):
        run(toolset(stall), [ASK])
    assert len(stall.released) == 1


def templated():
    inner = FailoverManagedAgentClient(
        [Hook(conn_id="down").agent("b"), Hook(conn_id="gcp_{{ tenant }}").agent("{{ tenant }}-claims")]
    )
    group = FailoverManagedAgentClient([Hook(conn_id="down").agent("a"), inner])
    return ManagedAgentToolset(group, tool_name="ask")


def test_ids_in_nested_groups_are_rendered_on_a_copy(run, render):
    original = templated()
    before = repr(original), original.id
    acme, globex = render(original, tenant="acme"), render(original, tenant="globex")
    assert run(acme, [ASK]) + run(globex, [ASK]) == [
        "acme-claims via gcp_acme",
        "globex-claims via gcp_globex",
    ]
    assert len({original.id, acme.id, globex.id}) == 3
    assert (repr(original), original.id) == before
    with pytest.raises(ManagedAgentInvocationError, match="still a template"):
        run(original, [ASK])


def test_a_value_from_a_template_is_not_rendered_again(run, render):
    twice = render(render(templated(), tenant="{{ 7*7 }}"))
    assert "49" not in repr(twice)
    with pytest.raises(ManagedAgentInvocationError, match="still a template"):
        run(twice, [ASK])


def test_a_template_that_gives_nothing_is_refused(render):
    tools = ManagedAgentToolset(Hook(conn_id="{{ tenant }}").agent("a"), tool_name="ask")
    with pytest.raises(ValueError, match="not an id"):
        render(tools, tenant="")


def test_it_is_copied_and_pickled_before_and_after_use(run):
    tools = toolset(max_concurrency=2, vendor_options={"user_token": "hunter2"})
    for _ in range(2):
        for twin in (copy.deepcopy(tools), pickle.loads(pickle.dumps(tools)), tools):
            assert (repr(twin), twin.id) == (repr(tools), tools.id)
            assert run(twin, [ASK]) == ["claims via main"]
    assert "0x" not in repr(tools)
    assert "hunter2" not in repr(tools)


def test_the_id_is_pinned_and_follows_what_decides_the_answer():
    """Durable journals store it."""
    assert toolset().id == "managed-agent-ask-aa6621cebe8f06a5"
    assert toolset(timeout=5, description="Other.").id == toolset().id
    others = [Hook().agent("other"), Hook(conn_id="other").agent("claims"), Hook().agent("claims", a=[1])]
    ids = [ManagedAgentToolset(client, tool_name="ask").id for client in others]
    assert len({*ids, toolset(vendor_options={"a": 1}).id, toolset().id}) == 5


def test_a_subclass_may_block_or_be_async_and_return_data(run):
    class Blocking(Own):
        def invoke_sync(self, prompt):
            return f"{threading.current_thread() is threading.main_thread()} {self.timeout}"

    class Async(Own):
        async def invoke(self, prompt):
            if prompt == "?":
                raise ModelRetry("Say more.")
            return {"covered": True}

    assert run(Blocking(tool_name="ask", timeout=60), [ASK]) == ["False 60"]
    retry, answer = run(Async(tool_name="ask"), [("ask", {"prompt": "?"})], [ASK])
    assert "Say more." in retry
    assert json.loads(answer) == {"covered": True}
    with pytest.raises(TypeError, match="must implement invoke_sync"):
        Own(tool_name="ask")


def test_a_subclass_is_held_to_its_deadline_and_its_socket_is_shut(run, serve):
    hung_up = threading.Event()
    server = serve({"/": lambda request: request.rfile.read(1) or hung_up.set()})

    class Blocking(Own):
        def invoke_sync(self, prompt):
            return urllib.request.urlopen(f"{server.url}/", timeout=120).read()

    start = time.monotonic()
    with pytest.raises(ManagedAgentTimeout, match="analyst on own did not answer within 1 s"):
        run(Blocking(tool_name="ask", timeout=1), [ASK])
    assert hung_up.wait(30)
    assert time.monotonic() - start < 60


def test_an_identity_that_fails_is_unknown_and_costs_no_answer(run, counted):
    class Nameless(BaseManagedAgentToolset):
        @property
        def agent_ref(self):
            raise LookupError("no connection")

        def invoke_sync(self, prompt):
            return prompt if prompt != "empty" else " "

    assert run(Nameless(tool_name="ask"), [ASK]) == [ASK[1]["prompt"]]
    assert counted == [("managed_agent.served", {"tool": "ask", "platform": "unknown"})]
    with pytest.raises(ManagedAgentInvocationError, match="empty answer"):
        run(Nameless(tool_name="ask"), [("ask", {"prompt": "empty"})])


@pytest.mark.parametrize("handle_signals", [True, False])
def test_an_author_can_leave_the_signal_handlers_alone(call, handle, handle_signals):
    handle(signal.SIGTERM, time_out)
    agent = ScriptedClient(lambda _: str(signal.getsignal(signal.SIGTERM) is not time_out))
    toolset = ManagedAgentToolset(agent, tool_name="ask", handle_signals=handle_signals)
    assert call(toolset, "ask", prompt="Is the handler ours?") == str(handle_signals)


@pytest.mark.parametrize("renders_itself", [False, True])
def test_a_wrapper_is_rendered_and_each_agent_behind_it_has_its_own_id(call, render, renders_itself):
    class Polite:
        def __init__(self, inner):
            self.inner = inner

        def invoke(self, request):
            return ManagedAgentResponse(f"Certainly, from {self.inner.agent}.")

    if renders_itself:
        Polite.rendered = lambda self, render: Polite(self.inner.rendered(render))
    else:
        Polite.__getattr__ = lambda self, name: getattr(self.inner, name)
    toolset = ManagedAgentToolset(Polite(ScriptedClient("Yes.", name="{{ tenant }}")), tool_name="ask")
    north, south = render(toolset, tenant="north"), render(toolset, tenant="south")
    assert call(north, "ask", prompt="Who?") == "Certainly, from north."
    assert north.id != south.id
