"""Releases share their call's thread, and must still keep every promise."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_consult.contract import (
    FailoverManagedAgentClient,
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
    ManagedAgentTimeout,
)
from airflow_consult.contract.adapter import Aborted, VendorHook, current_scope
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.scripted import ScriptedClient

REQUEST = ManagedAgentRequest(prompt="Hi", timeout=0.3)


class Hook(VendorHook):
    agent_platform = "made_up"

    def __init__(self, work):
        self.work = work

    def resolve_agent(self, agent):
        return ManagedAgentRef(self.agent_platform, agent)

    def get_agent_capabilities(self, agent):
        return ManagedAgentCapabilities(sessions=True)

    def consult(self, call):
        return ManagedAgentResponse(self.work(call) or "Yes.")


def agent(work, **options):
    return Hook(work).agent("claims", **options)


@pytest.fixture
def stuck():
    """A wait that no abort can interrupt."""
    event, earlier = threading.Event(), set(threading.enumerate())
    yield event
    event.set()
    assert eventually(lambda: all(t.name != "airflow-consult" for t in set(threading.enumerate()) - earlier))


def test_a_release_that_runs_past_the_calls_deadline_costs_no_answer():
    released = []
    slow = agent(lambda call: call.release_later("it", lambda: released.append(call.scope.sleep(0.6))))
    assert slow.invoke(REQUEST).text == "Yes."
    assert released == [None]


def test_the_standby_starts_while_the_primary_is_still_releasing():
    standby, released = ScriptedClient("Standby."), []

    def fail(call):
        call.release_later("it", lambda: released.append(eventually(lambda: standby.requests)))
        raise ConnectionError

    assert FailoverManagedAgentClient([agent(fail), standby]).invoke(REQUEST).text == "Standby."
    assert released == [True]


@pytest.mark.parametrize("is_async", [False, True])
def test_a_member_that_cannot_be_interrupted_is_still_left_at_its_deadline(stuck, metrics, is_async):
    group = FailoverManagedAgentClient(
        [agent(lambda _: stuck.wait()), ScriptedClient("Standby.")], at_most_once=True
    )
    response = asyncio.run(group.ainvoke(REQUEST)) if is_async else group.invoke(REQUEST)
    assert response.text == "Standby."  # It was stuck before sending, so it never ran.
    assert ("failed", 1, {"platform": "made_up", "bucket": "transient"}) in metrics


def test_a_timeout_always_says_whether_the_agent_may_have_run():
    """The waiter and the call's own thread both notice the deadline, in any order."""
    began = set()
    waits = agent(lambda call: began.add(call.request.prompt) or call.scope.sleep(60))

    def time_out(prompt):
        with pytest.raises(ManagedAgentTimeout) as caught:
            waits.invoke(ManagedAgentRequest(prompt=prompt, timeout=0.5))
        return prompt, vars(caught.value).get("never_ran")

    with ThreadPoolExecutor(50) as pool:
        marks = dict(pool.map(time_out, map(str, range(100))))
    # On a busy machine a deadline can pass before the hook is reached, and then nothing is known.
    assert {marks[prompt] for prompt in began} == {True}


def test_a_release_that_starts_after_the_caller_has_left_keeps_its_deadline(stuck, monkeypatch):
    monkeypatch.setattr("airflow_consult.contract._runtime.releases.RELEASE_SECONDS", 0.5)
    aborted = threading.Event()

    def hang():
        try:
            current_scope().sleep(60)
        except Aborted:
            aborted.set()
            raise

    def work(call):
        stuck.wait()
        call.release_later("it", hang)

    with pytest.raises(ManagedAgentTimeout):
        agent(work).invoke(REQUEST)
    stuck.set()
    assert aborted.wait(10)


def test_a_shorter_deadline_inside_a_call_holds_even_if_it_cannot_be_interrupted(stuck):
    def fall_back(_):
        try:
            return agent(lambda _: stuck.wait()).invoke(REQUEST)
        except ManagedAgentTimeout:
            return "Fallback."

    assert ScriptedClient(fall_back).invoke(ManagedAgentRequest(prompt="Hi", timeout=60)).text == "Fallback."


def test_a_kept_session_is_released_if_its_answer_is_lost_on_the_way_out():
    released = []

    def blank(call):
        call.release_session("it", lambda: released.append(True))
        return " "

    with pytest.raises(Exception, match="empty answer"):
        agent(blank, keep_session=True).invoke(REQUEST)
    assert released


def test_what_a_request_would_have_opened_is_not_released_if_it_was_refused():
    released = []

    def refused(call):
        call.release_session("it", lambda: released.append(True), if_sent=True)
        with call.sending():
            raise ConnectionRefusedError

    with pytest.raises(ConnectionRefusedError):
        agent(refused).invoke(REQUEST)
    assert not released


def test_a_cancellation_waits_for_the_release():
    releasing, released = threading.Event(), []

    def release():
        releasing.set()
        time.sleep(0.3)
        released.append(True)

    async def cancel_twice():
        task = asyncio.create_task(agent(lambda call: call.release_later("it", release)).ainvoke(REQUEST))
        await asyncio.to_thread(releasing.wait)
        for _ in range(2):
            task.cancel()
            await asyncio.sleep(0.02)
        await asyncio.wait([task])
        return task.cancelled(), list(released)

    assert asyncio.run(cancel_twice()) == (True, [True])


class Calling:
    def __init__(self, invoke):
        self.invoke = invoke


def test_a_wrapper_that_stalls_after_the_answer_delays_no_release(stuck):
    released = threading.Event()
    inner = agent(lambda call: call.release_later("it", released.set))
    group = FailoverManagedAgentClient(
        [Calling(lambda request: inner.invoke(request) and stuck.wait()), ScriptedClient("Standby.")]
    )
    assert group.invoke(REQUEST).text == "Standby."
    assert released.is_set()


def test_a_wrapper_that_asked_twice_may_have_run_whatever_its_last_error_says():
    inner, standby = ScriptedClient("Done.", ConnectionRefusedError()), ScriptedClient("Standby.")
    twice = Calling(lambda request: inner.invoke(request) and inner.invoke(request))
    with pytest.raises(ConnectionRefusedError):
        FailoverManagedAgentClient([twice, standby], at_most_once=True).invoke(REQUEST)
    assert not standby.requests


def test_a_wrapper_that_fails_after_its_agent_answered_has_run():
    def ask_and_record(request):
        ScriptedClient("Done.").invoke(request)
        raise ConnectionRefusedError("The audit log is down.")

    standby = ScriptedClient("Standby.")
    with pytest.raises(ConnectionRefusedError):
        FailoverManagedAgentClient([Calling(ask_and_record), standby], at_most_once=True).invoke(REQUEST)
    assert not standby.requests


def test_an_earlier_refused_connection_is_no_proof_about_this_request():
    def lose_the_reply(call):
        try:
            raise ConnectionRefusedError
        except OSError:
            with call.sending():
                raise ConnectionResetError from None

    with pytest.raises(ConnectionResetError) as caught:
        agent(lose_the_reply).invoke(REQUEST)
    assert not caught.value.never_ran


def test_releases_start_at_the_deadline_even_if_the_work_cannot_be_interrupted(stuck):
    released = []

    def work(call):
        call.release_session("it", lambda: released.append(True))
        stuck.wait()

    with pytest.raises(ManagedAgentTimeout):
        agent(work).invoke(REQUEST)
    assert released == [True]
    stuck.set()
    time.sleep(0.1)
    assert released == [True]


def test_a_slow_platform_is_waited_for():
    released = []
    slow = agent(lambda call: call.release_later("it", lambda: released.append(call.scope.sleep(2.5))))
    slow.invoke(ManagedAgentRequest(prompt="Hi"))
    assert released == [None]


def test_callers_stay_while_a_busy_process_gets_through_their_releases(monkeypatch):
    monkeypatch.setattr("airflow_consult.contract._runtime.releases._WAIT_AFTER_SILENCE_SECONDS", 1)
    one_at_a_time, released = threading.Lock(), set()

    def release(prompt):
        with one_at_a_time:
            time.sleep(0.1)
            released.add(prompt)

    def hang(call):
        call.release_later("it", lambda: release(call.request.prompt))
        call.scope.sleep(60)

    def is_released_on_return(prompt):
        with pytest.raises(ManagedAgentTimeout):
            agent(hang).invoke(ManagedAgentRequest(prompt=prompt, timeout=1))
        return prompt in released

    with ThreadPoolExecutor(20) as pool:
        assert all(pool.map(is_released_on_return, map(str, range(20))))


def test_an_outage_holds_up_no_standby_and_its_session_is_released_afterwards():
    is_back, attempts = threading.Event(), []

    def release():
        attempts.append(is_back.is_set())
        if not attempts[-1]:
            raise ConnectionResetError

    def fail(call):
        call.release_later("it", release)
        raise ConnectionResetError

    group = FailoverManagedAgentClient([agent(fail), ScriptedClient("Standby.")])
    assert group.invoke(REQUEST).text == "Standby."
    assert len(attempts) < 5  # Two seconds would hold six.
    is_back.set()
    assert eventually(lambda: attempts[-1])
