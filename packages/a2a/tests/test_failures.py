"""The bucket of each failure, and what becomes of its task."""

import time

import pytest

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.contract import (
    FailoverManagedAgentClient,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentRequest,
    bucket_of,
)
from airflow_consult.devkit.emulators import Reply
from airflow_consult.devkit.scripted import ScriptedClient

CARD = "/.well-known/agent-card.json"


def methods(emulator):
    return [request.json()["method"] for request in emulator.requests if request.body]


@pytest.mark.parametrize("emulator", ["1.0", "0.3"], indirect=True)
@pytest.mark.parametrize("at_once", [False, True])
@pytest.mark.parametrize(
    ("state", "bucket", "cancels"),
    [
        ("input-required", "rejected", 1),
        ("auth-required", "terminal", 1),
        ("rejected", "rejected", 0),
        ("failed", "terminal", 0),
        ("canceled", "terminal", 0),
        ("daydreaming", "terminal", 1),
    ],
)
def test_a_task_that_gives_no_answer(emulator, ask, at_once, state, bucket, cancels):
    emulator.script(emulator.task(state, ["Half of it"], says="Which policy?", at_once=at_once))
    with pytest.raises(Exception, match=r"Which policy\?|known state") as caught:
        ask(session_id="named")
    assert bucket_of(caught.value) == bucket
    assert "request id" in str(caught.value)
    assert sum("cancel" in method.lower() for method in methods(emulator)) == cancels
    assert not emulator.open_sessions


def test_a_background_run_that_waits_for_input_can_be_cancelled(emulator, agent):
    emulator.script(emulator.blocked())
    run = agent.submit(ManagedAgentRequest(prompt="Covered?"))
    with pytest.raises(ManagedAgentRejected):
        agent.poll(run)
    assert emulator.open_sessions
    agent.cancel(run)
    assert not emulator.open_sessions


def test_cancelling_a_finished_task_is_no_error(emulator, agent, caplog):
    agent.cancel(agent.submit(ManagedAgentRequest(prompt="Covered?")))
    assert methods(emulator) == ["SendMessage", "CancelTask"]
    assert "Could not release" not in caplog.text


@pytest.mark.parametrize(
    "code", [-32700, -32600, -32601, -32602, -32603, -32001, -32004, -32005, -32006, -32008, -32009, 7]
)
def test_json_rpc_errors(emulator, ask, code):
    emulator.script(emulator.error(code, "Said so"))
    with pytest.raises(Exception, match=f"error {code}: Said so") as caught:
        ask()
    assert bucket_of(caught.value) == ("transient" if code == -32603 else "terminal")
    assert len(emulator.invocations) == 1


@pytest.mark.parametrize(("code", "fails_over"), [(-32601, True), (-32603, False), (-32602, False)])
def test_only_an_undispatched_request_certainly_never_ran(emulator, agent, ask, code, fails_over):
    emulator.script(emulator.error(code, "No"))
    group = FailoverManagedAgentClient([agent, ScriptedClient("Standby.")], at_most_once=True)
    if fails_over:
        assert ask(group).text == "Standby."
    else:
        with pytest.raises(Exception, match=str(code)):
            ask(group)


@pytest.mark.parametrize("path", [CARD, "/rpc"])
@pytest.mark.parametrize(
    ("reply", "bucket"),
    [
        (Reply.json({"error": {"code": -32603, "message": "Who are you?"}}, status=401), "terminal"),
        (Reply([b"<html>Back soon</html>"], 503, "text/html"), "transient"),
        (Reply([b""], 408), "transient"),
    ],
)
def test_the_status_is_judged_before_the_body(ask, route, path, reply, bucket):
    route(path, reply)
    with pytest.raises(Exception, match=str(reply.status)) as caught:
        ask()
    assert bucket_of(caught.value) == bucket


def test_failed_polls_are_repeated_without_a_second_send(emulator, ask):
    faults = [emulator.failure("unavailable"), emulator.error(-32603, "Oops"), emulator.answer("No").cut()]
    emulator.poll_faults += faults
    assert ask().text == "You asked: Is it covered?"
    assert methods(emulator) == ["SendMessage", *["GetTask"] * 4]


def test_one_stalled_poll_does_not_use_up_the_deadline(emulator, ask):
    ask()
    emulator.poll_faults.append(emulator.answer("Never sent.").stalled())
    assert ask(timeout=6).text == "You asked: Is it covered?"


def test_a_throttled_poll_waits_as_long_as_it_is_asked_to(emulator, ask):
    ask()
    emulator.poll_faults.append(Reply.json({}, status=429, headers={"Retry-After": "0.5"}))
    start = time.monotonic()
    ask()
    assert time.monotonic() - start >= 0.5


def test_a_purged_task_ends_the_polling(emulator, ask):
    emulator.poll_faults.append(emulator.error(-32001, "Task not found"))
    with pytest.raises(ManagedAgentInvocationError, match="task store"):
        ask()


@pytest.mark.parametrize("path", [CARD, "/rpc"])
def test_credentials_that_the_server_quotes_stay_out_of_errors(emulator, connect, ask, route, path):
    route(path, Reply.json({"detail": "Neither emulator-token nor key-of-4411 will do"}, status=403))
    conn_id = connect(extra={**emulator.connection["extra"], "X-Key": "key-of-4411"})
    with pytest.raises(ManagedAgentInvocationError, match=r"Neither \*\*\* nor \*\*\* will do"):
        ask(A2AAgentHook(conn_id).agent("/"))
