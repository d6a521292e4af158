"""Conversations, background runs, and the runs that nobody waits for any more."""

import json
from dataclasses import replace

import pytest

from airflow_consult.contract import (
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentRequest,
    ManagedAgentRun,
    ManagedAgentTimeout,
    ManagedAgentUsage,
)
from airflow_consult.devkit.emulators import Reply

REQUEST = ManagedAgentRequest(prompt="Is claim 4411 covered?")
KEPT = replace(REQUEST, vendor_options={"keep_session": True})


def parents(emulator):
    return [invocation.body["parent_message_id"] for invocation in emulator.invocations]


def replies(emulator, session_id):
    return [each["message_id"] for each in emulator.threads[int(session_id)] if each["role"] == "assistant"]


def cancelled(emulator):
    return [request.path.split("/")[-2] for request in emulator.requests if request.path.endswith("/cancel")]


def test_a_one_off_call_is_one_request_and_stores_nothing(emulator, ask):
    assert ask().session_id is None
    assert len(emulator.requests) == 1


def test_each_turn_follows_the_last_answer(emulator, ask):
    session_id = ask(keep_session=True).session_id
    assert [ask(session_id=f" {session_id}\n").session_id for _ in range(2)] == [session_id] * 2
    assert parents(emulator) == [0, *replies(emulator, session_id)[:2]]


def test_failed_turns_are_passed_over_however_many(emulator, ask):
    emulator.script(emulator.answer("First"), *[emulator.crashed()] * 8, emulator.answer("Last"))
    session_id = ask(keep_session=True).session_id
    for _ in range(8):
        with pytest.raises(ManagedAgentInvocationError):
            ask(session_id=session_id)
    assert ask(session_id=session_id).text == "Last"
    assert parents(emulator)[-1] == replies(emulator, session_id)[0]


def test_the_detail_that_was_asked_for_follows_the_question(emulator, ask):
    emulator.script(emulator.answer("First"), emulator.blocked(), emulator.answer("Last"))
    session_id = ask(keep_session=True).session_id
    with pytest.raises(ManagedAgentRejected):
        ask(session_id=session_id)
    ask(session_id=session_id)
    assert parents(emulator)[-1] == replies(emulator, session_id)[1]


def test_a_summary_is_no_turn(emulator, ask):
    session_id = ask(keep_session=True).session_id
    thread = emulator.threads[int(session_id)]
    thread.append({**thread[-1], "message_id": 10**9, "message_type": "compaction"})
    ask(session_id=session_id)
    assert parents(emulator)[-1] == replies(emulator, session_id)[0]


@pytest.mark.parametrize(
    ("session_id", "error", "cause"),
    [("claim-4411", ValueError, "keep_session"), ("7", ManagedAgentInvocationError, "thread 7")],
)
def test_a_session_that_is_no_thread_starts_no_run(emulator, ask, session_id, error, cause):
    with pytest.raises(error, match=cause):
        ask(session_id=session_id)
    assert not emulator.invocations


def test_a_new_thread_may_be_described_by_its_bare_id(emulator, ask, monkeypatch):
    handle = emulator.handle

    def as_older_releases_do(request):
        reply = handle(request)
        return (
            Reply.json(str(json.loads(reply.body)["thread_id"]))
            if request.path.endswith("threads")
            else reply
        )

    monkeypatch.setattr(emulator, "handle", as_older_releases_do)
    assert [int(ask(keep_session=True).session_id)] == list(emulator.threads)


@pytest.mark.parametrize("fault", [Reply.stalled, Reply.stalled_midway])
def test_an_aborted_first_turn_leaves_no_run_and_no_thread(emulator, ask, fault):
    ask()
    emulator.script(fault(emulator.stream("Yes")))
    with pytest.raises(ManagedAgentTimeout):
        ask(keep_session=True, timeout=1)
    assert len(cancelled(emulator)) == 1
    assert not emulator.open_sessions


def test_a_broken_stream_cancels_the_run_and_keeps_the_callers_thread(emulator, ask):
    session_id = ask(keep_session=True).session_id
    emulator.script(emulator.stream("Yes").cut())
    with pytest.raises(Exception, match="incomplete"):
        ask(session_id=session_id)
    assert len(cancelled(emulator)) == 1
    assert emulator.open_sessions == {session_id}


def test_a_run_outside_a_thread_is_cancelled_if_it_gave_its_id(emulator, ask):
    ask()
    emulator.script(replace(Reply.events([("metadata", {"metadata": {"run_id": "r-7"}})]), ending="stall"))
    with pytest.raises(ManagedAgentTimeout):
        ask(timeout=1)
    assert cancelled(emulator) == ["r-7"]


def test_a_run_that_ended_is_not_cancelled(emulator, ask):
    emulator.script(emulator.crashed())
    with pytest.raises(ManagedAgentInvocationError):
        ask(keep_session=True)
    assert not cancelled(emulator)
    assert not emulator.open_sessions


def test_a_background_answer_has_its_usage_and_warnings(emulator, agent):
    warning = {"code": "399569", "message": "TOOL_NOT_ACCESSIBLE: Search1"}
    emulator.script(emulator.reply_with({"type": "text", "text": "Yes"}, warnings=[warning]))
    response = agent.poll(agent.submit(REQUEST))
    assert response.text.endswith("Search1]\n\nYes")
    assert (response.usage, response.session_id) == (ManagedAgentUsage(175, 30), None)


@pytest.mark.parametrize("payload", [None, "Yes", '{"covered": true}', "{not JSON"])
def test_a_late_poll_reads_the_answer_from_the_thread(emulator, agent, payload):
    emulator.replay_seconds = 0
    emulator.script(emulator.stream("Stored"))
    run = agent.submit(REQUEST)
    assert agent.poll(run).text == "Stored"
    if payload:
        [thread] = emulator.threads.values()
        thread[-1]["message_payload"] = payload
        assert agent.poll(run).text == payload


def test_a_poll_finds_its_own_reply_under_later_turns(emulator, agent, ask):
    session_id = ask(keep_session=True).session_id
    run = agent.submit(replace(REQUEST, prompt="mine", session_id=session_id))
    for _ in range(7):
        ask("later", session_id=session_id)
    response = agent.poll(run)
    agent.release(run)
    assert (response.text, response.session_id) == ("You asked: mine", session_id)
    assert emulator.open_sessions == {session_id}


def test_a_poll_never_takes_an_earlier_reply(emulator, agent, ask):
    session_id = ask(keep_session=True).session_id
    emulator.script(emulator.answer("Later").stalled())
    run = agent.submit(replace(REQUEST, session_id=session_id))
    assert agent.poll(run) is None
    agent.cancel(run)
    with pytest.raises(ManagedAgentInvocationError, match="cancelled"):
        agent.poll(run)
    assert emulator.open_sessions == {session_id}


def test_a_kept_thread_outlives_an_answer_but_not_a_cancellation(emulator, agent):
    answered = agent.submit(KEPT)
    session_id = agent.poll(answered).session_id
    agent.release(answered)
    emulator.script(emulator.answer("Later").stalled())
    agent.cancel(agent.submit(KEPT))
    assert emulator.open_sessions == {session_id}


def test_ending_a_run_twice_is_quiet(emulator, agent, caplog):
    run = agent.submit(REQUEST)
    agent.cancel(run)
    agent.cancel(run)
    assert "Could not release" not in caplog.text
    assert not emulator.open_sessions


def test_a_refused_submission_leaves_no_thread(emulator, agent):
    emulator.script(emulator.failure("forbidden"))
    with pytest.raises(ManagedAgentInvocationError):
        agent.submit(KEPT)
    assert not emulator.open_sessions


def test_another_platforms_run_is_refused(emulator, agent):
    with pytest.raises(ValueError, match="not a Cortex run"):
        agent.poll(ManagedAgentRun({"run_id": "../x", "thread": "named"}))
    assert not emulator.requests


def test_a_run_that_died_without_a_reply_is_an_error(emulator, agent):
    emulator.script(emulator.answer("Late.").stalled())
    run = agent.submit(ManagedAgentRequest(prompt="Hi"))
    assert agent.poll(run) is None
    emulator.lose_runs()
    with pytest.raises(Exception, match="ended without a reply"):
        agent.poll(run)
