"""A task's timeout in mid-call fails the task, aborts the call and releases its session."""

import signal
import threading
import time

import pytest
from werkzeug import Request, Response

from .support import airflow, web
from .support.model import call

STALL_SECONDS = 60


def run_out_of_time():
    """Bring Airflow's timer forward. A short timeout could end before the call starts, on a busy machine."""
    signal.setitimer(signal.ITIMER_REAL, 0.2)


def run_until_timed_out(dag_id):
    started = time.monotonic()
    [error] = airflow.run("timeouts", dag_id, states={"review": "failed"}).errors["review"]
    assert type(error).__name__ == "AirflowTaskTimeout"
    assert time.monotonic() - started < STALL_SECONDS


def hangs_up(emulator):
    deadline = time.monotonic() + 10
    while emulator.in_flight and time.monotonic() < deadline:
        time.sleep(0.01)
    return not emulator.in_flight


def stall(emulator):
    def step(invocation):
        run_out_of_time()
        return emulator.answer("Too late.").after(STALL_SECONDS)

    emulator.script(step)


@pytest.fixture(params=["timed_plain_task", "timed_operator", "timed_agent_operator"])
def dag_id(request):
    if request.param == "timed_agent_operator":
        request.getfixturevalue("common_ai")
    return request.param


def test_while_the_primary_works(dag_id, model, agentcore, agent_engine):
    stall(agentcore)
    model.script(call("ask", prompt="Covered?"))

    run_until_timed_out(dag_id)

    assert len(agentcore.invocations) == 1
    assert not agentcore.open_sessions
    assert hangs_up(agentcore)
    assert agent_engine.calls == []
    assert len(model.requests) <= 1


def test_while_the_standby_works(dag_id, model, agentcore, agent_engine):
    agentcore.script(agentcore.failure("unavailable"))
    stall(agent_engine)
    model.script(call("ask", prompt="Covered?"))

    run_until_timed_out(dag_id)

    assert len(agent_engine.invocations) == 1
    assert not agentcore.open_sessions
    assert not agent_engine.open_sessions
    assert hangs_up(agent_engine)


def test_while_a_hook_whose_every_error_is_recoverable_works(model, connect):
    over = threading.Event()

    @Request.application
    def slow(request):
        run_out_of_time()
        over.wait(STALL_SECONDS)
        return Response("Too late.")

    model.script(call("run", endpoint="claims"))
    with web.serving(slow) as api:
        connect("slow_api", conn_type="http", host=api.url)
        try:
            run_until_timed_out("timed_plain_task")
        finally:
            over.set()

    assert len(api.requests) == len(model.requests) == 1
