import asyncio
import signal
import subprocess
import sys
import threading
import time

import pytest
from pydantic_ai import UnexpectedModelBehavior
from pydantic_ai.toolsets import FunctionToolset

from airflow_consult.contract import ManagedAgentTimeout
from airflow_consult.toolsets import HookToolset


class Hook:
    def __init__(self, work=None, conn_id=None):
        self.work, self.conn_id = work, conn_id

    def fetch(self, step: int = 0):
        return self.work(self, step)


def toolset(work=None, conn_id=None, prefix="", **options):
    return tools_of(Hook(work, conn_id), prefix, **options)


def tools_of(hook, prefix="", **options):
    return HookToolset(
        hook, allowed_methods=["fetch"], tool_names={"fetch": "do"}, tool_name_prefix=prefix, **options
    )


@pytest.mark.parametrize("shared", ["hook", "connection"])
def test_calls_that_share_something_run_one_at_a_time_in_order(run, shared):
    events = []

    def work(hook, step):
        events.append(step)
        time.sleep(0.002 * (10 - step))
        events.append(step)

    hooks = [Hook(work)] * 2 if shared == "hook" else [Hook(work, "db"), Hook(work, "db")]
    tools = [tools_of(h, p) for h, p in zip(hooks, "ab", strict=True)]
    run(tools, [(f"{'ab'[step % 2]}do", {"step": step}) for step in range(10)])
    assert events == sorted([*range(10)] * 2)


def test_unrelated_hooks_and_other_tools_run_together(run):
    together = threading.Barrier(9)
    tools = [toolset(lambda *_: together.wait(60), f"db{n}", f"h{n}_") for n in range(8)]

    def other():
        return together.wait(60)

    calls = [(f"h{n}_do", {}) for n in range(8)]
    assert len(set(run([*tools, FunctionToolset([other])], [*calls, ("other", {})]))) == 9


def test_max_concurrency_gives_each_call_a_hook_of_its_own(run):
    together = threading.Barrier(3)

    def work(hook, step):
        together.wait(60)
        return id(hook)

    hooks = run(toolset(work, "db", max_concurrency=3), [("do", {})] * 6)
    assert len(set(hooks[:3])) == len(set(hooks)) == 3


def test_an_abandoned_call_holds_up_only_its_own_connection(run):
    free, steps = threading.Event(), []

    def work(hook, step):
        steps.append(step)
        return free.wait(120) if step == 1 else "ok"

    stuck = toolset(work, "stuck", timeout=0.5, recoverable=(TimeoutError,), max_retries=5)
    other = toolset(work, "other", "other_")
    seen = run([stuck, other], [("do", {"step": 1})], [("other_do", {"step": 2}), ("do", {"step": 3})])
    free.set()
    assert "did not answer within 0.5 s" in seen[0]
    assert seen[1] == '"ok"'
    assert "so this one was not made" in seen[2]
    assert run(toolset(work, "stuck"), [("do", {"step": 4})]) == ['"ok"']
    assert sorted(steps) == [1, 2, 4]


@pytest.mark.timeout(60, method="thread")  # The toolsets hold what a signal's handler raises.
def test_a_kill_ends_a_run_that_has_several_toolsets(run):
    over = threading.Event()

    def stall(*_):
        signal.pthread_kill(threading.main_thread().ident, signal.SIGTERM)
        over.wait(60)

    with pytest.raises(SystemExit):
        run([toolset(stall, "killed"), toolset(prefix="idle_")], [("do", {})])
    over.set()


def test_a_timeout_cancels_an_async_method(run):
    cancelled = threading.Event()

    async def work(hook, step):
        try:
            await asyncio.sleep(120)
        finally:
            cancelled.set()

    with pytest.raises(ManagedAgentTimeout):
        run(toolset(work, timeout=0.5), [("do", {})])
    assert cancelled.is_set()


def test_calls_queued_behind_a_fatal_error_are_not_made(run):
    steps = []

    def work(hook, step):
        steps.append(step)
        raise KeyError(step)

    calls = [("do", {"step": step}) for step in range(3)]
    with pytest.raises(KeyError):
        run(toolset(work, recoverable=()), calls)
    assert steps == [0]
    assert len(run(toolset(work, recoverable=LookupError), calls)) == 3
    with pytest.raises(UnexpectedModelBehavior):
        run(toolset(work, recoverable=(KeyError,), max_retries=1), calls[:1], calls[:1])


def test_the_id_is_pinned_and_follows_the_connection_and_the_pins():
    """Durable journals store it."""
    released = type("Hook", (), {"conn_id": "db", "do": lambda self, step=0: None})()
    tools = HookToolset(released, allowed_methods=["do"], pinned_arguments={"step": 1})
    assert tools.id == "hook-Hook-ad578c4f3630d38c"
    pins = [1, 2, "1", {1}, [1], {"a": 1}, {"a": 2}, Hook(conn_id="a"), Hook(conn_id="b")]
    ids = {toolset(conn_id=c, pinned_arguments={"step": pin}).id for c in ("a", "b") for pin in pins}
    assert len(ids) == 2 * len(pins)
    assert toolset(conn_id="db", timeout=5).id == toolset(conn_id="db").id


def test_a_dag_file_is_cheap_and_the_same_in_every_process():
    code = """
import sys
from airflow_consult.toolsets import HookToolset

class Hook:
    def a(self, key: str, options): ...
    def b(self, key: str, options): ...

before = set(sys.modules)
pins = {"options": [{"x", "y", "z"}, object(), lambda: 1]}
print(repr(HookToolset(Hook(), allowed_methods={"a", "b"}, pinned_arguments=pins)))
assert set(sys.modules) == before and "airflow" not in before
"""
    runs = [
        subprocess.Popen([sys.executable, "-c", code], env={"PYTHONHASHSEED": seed}, stdout=subprocess.PIPE)
        for seed in "12"
    ]
    assert len({run.communicate()[0] for run in runs}) == 1
    assert [run.returncode for run in runs] == [0, 0]


@pytest.mark.parametrize(
    "wrap",
    [
        lambda tools: tools.approval_required(),
        lambda tools: tools.approval_required(approval_required_func=lambda *_: True).prefixed("db"),
        lambda tools: tools.filtered(lambda *_: True),
        lambda tools: tools.prepared(lambda _, definitions: definitions),
    ],
)
def test_a_wrapper_shows_no_address_for_a_mapped_task_to_store(wrap):
    tools = toolset(conn_id="db")
    shown = repr(wrap(tools))
    assert repr(tools) in shown
    assert " at 0x" not in shown
