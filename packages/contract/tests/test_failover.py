import asyncio
import copy
import pickle
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from airflow_consult.contract import (
    FailoverManagedAgentClient,
    ManagedAgentCapabilities,
    ManagedAgentFailure,
    ManagedAgentInvocationError,
    ManagedAgentRef,
    ManagedAgentRejected,
    ManagedAgentRequest,
    ManagedAgentResponse,
    ManagedAgentTimeout,
)
from airflow_consult.contract.adapter import current_scope
from airflow_consult.contract.adapter.replies import waiting
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.scripted import ScriptedClient

Group = FailoverManagedAgentClient
REQUEST = ManagedAgentRequest(prompt="Hi")


def member(name, *steps):
    return ScriptedClient(*steps or [f"{name} answers"], name=name, platform=f"cloud_{name}")


def hang(_):
    current_scope().sleep(60)


def transitions(metrics):
    return [(tags["from_platform"], tags["to_platform"]) for name, _, tags in metrics if name == "failover"]


class OnlyInvoke:
    def __init__(self, outcome):
        self.outcome = outcome

    def invoke(self, request):
        return ManagedAgentResponse(self.outcome(request))


class TestOrder:
    def test_the_primary_answers_alone(self, metrics):
        standby = member("b")
        response = Group([member("a"), standby]).invoke(REQUEST)
        assert (response.text, response.answered_by.name, response.failures) == ("a answers", "a", ())
        assert not standby.requests
        assert not transitions(metrics)

    def test_failures_move_on_through_nested_groups(self, metrics, caplog):
        inner = Group([member("b", ManagedAgentInvocationError("no key")), member("c")])
        response = Group([member("a", OSError("reset")), inner]).invoke(REQUEST)
        assert (response.text, response.answered_by) == ("c answers", ManagedAgentRef("cloud_c", "c"))
        assert response.failures == (
            ManagedAgentFailure(ManagedAgentRef("cloud_a", "a"), "transient", "OSError"),
            ManagedAgentFailure(ManagedAgentRef("cloud_b", "b"), "terminal", "ManagedAgentInvocationError"),
        )
        assert sorted(transitions(metrics)) == [("cloud_a", "failover"), ("cloud_b", "cloud_c")]
        assert "Failing over to c on cloud_c (member 1), as b on cloud_b (member 0) failed" in caplog.text

    def test_a_rejection_never_fails_over(self):
        standby = member("b")
        with pytest.raises(ManagedAgentRejected):
            Group([member("a", ManagedAgentRejected("unsafe")), standby]).invoke(REQUEST)
        assert not standby.requests

    def test_failover_on_narrows_the_errors(self):
        group = Group([member("a", KeyError("bug"), OSError()), member("b")], failover_on=(OSError,))
        with pytest.raises(KeyError):
            group.invoke(REQUEST)
        assert group.invoke(REQUEST).text == "b answers"

    def test_the_last_error_propagates_with_the_earlier_ones_as_notes(self):
        last = TimeoutError("b is slow")
        with pytest.raises(TimeoutError) as caught:
            Group([member("a", OSError("a is down")), member("b", last)]).invoke(REQUEST)
        assert caught.value is last
        assert last.__notes__ == ["Before this, a on cloud_a (member 0) failed with OSError: a is down"]

    def test_a_session_is_refused(self):
        primary = member("a")
        group = Group([primary, member("b")])
        assert group.capabilities == ManagedAgentCapabilities(structured_output=True)
        with pytest.raises(ValueError, match="cannot continue a conversation"):
            group.invoke(ManagedAgentRequest(prompt="Hi", session_id="earlier"))
        assert not primary.requests

    def test_a_member_without_an_identity_is_unknown(self, metrics):
        nameless = OnlyInvoke(lambda _: "nameless answers")
        group = Group([member("a", "a answers", OSError()), nameless])
        assert (group.ref.platform, group.capabilities) == ("failover", ManagedAgentCapabilities())
        assert [group.invoke(REQUEST).text for _ in range(2)] == ["a answers", "nameless answers"]
        assert transitions(metrics) == [("cloud_a", "unknown")]

    @pytest.mark.parametrize(
        ("members", "arguments", "complaint"),
        [
            (1, {}, "two or more members"),
            (2, {"failover_on": (BaseException,)}, "never fails over"),
            (2, {"failover_on": ()}, "one or more"),
            (2, {"cooldown": -1}, "cooldown must be"),
            (2, {"total_timeout": 0}, "total_timeout must be"),
            (2, {"hedge_after": 1, "at_most_once": True}, "Choose one"),
        ],
    )
    def test_mistakes_raise_when_built(self, members, arguments, complaint):
        with pytest.raises((TypeError, ValueError), match=complaint):
            Group([member("a")] * members, **arguments)

    def test_a_hook_is_no_member(self):
        with pytest.raises(TypeError, match=r"Pass hook\.agent"):
            Group([member("a"), member("b").hook])

    def test_copies_and_pickles_after_use(self):
        group = Group([member("a", OSError()), member("b")])
        group.invoke(REQUEST)
        for twin in (copy.deepcopy(group), pickle.loads(pickle.dumps(group))):
            assert repr(twin) == repr(group)
            assert twin.invoke(REQUEST).failures
        assert " at 0x" not in repr(Group([group, OnlyInvoke(str)]))


class TestCooldown:
    def test_a_failed_member_waits_at_the_back_and_each_call_still_counts(self, metrics):
        primary = member("a", OSError())
        group = Group([primary, member("b")])
        assert {group.invoke(REQUEST).text for _ in range(5)} == {"b answers"}
        assert len(primary.requests) == 1
        assert transitions(metrics) == [("cloud_a", "cloud_b")] * 5

    def test_zero_keeps_the_order_fixed(self):
        group = Group([member("a", OSError(), "a is back"), member("b")], cooldown=0)
        assert [group.invoke(REQUEST).text for _ in range(2)] == ["b answers", "a is back"]

    def test_no_member_is_dropped(self):
        group = Group([member("a", OSError(), "a is back"), member("b", "b answers", OSError())])
        assert [group.invoke(REQUEST).text for _ in range(3)] == ["b answers", "a is back", "a is back"]

    def test_one_call_probes_while_the_others_keep_away(self):
        recovered = threading.Event()
        primary = member("a", OSError(), lambda _: recovered.wait() and "a is back")
        group = Group([primary, member("b")], cooldown=0.01)
        group.invoke(REQUEST)
        time.sleep(0.02)
        with ThreadPoolExecutor(1) as pool:
            probe = pool.submit(group.invoke, REQUEST)
            assert eventually(lambda: len(primary.requests) == 2)
            assert group.invoke(REQUEST).text == "b answers"
            recovered.set()
            assert probe.result().text == group.invoke(REQUEST).text == "a is back"

    def test_a_probe_that_loses_a_hedge_is_made_again(self):
        primary = member("a", OSError(), hang)
        group = Group([primary, member("b")], cooldown=0.01, hedge_after=0.2)
        for _ in range(3):
            group.invoke(REQUEST)
            time.sleep(0.02)
        assert len(primary.requests) == 3


class TestTime:
    @pytest.mark.parametrize(
        "primary", [member("a", hang), OnlyInvoke(hang)], ids=["ours", "a third party's"]
    )
    def test_the_timeout_is_per_member(self, primary):
        response = Group([primary, member("b")]).invoke(ManagedAgentRequest(prompt="Hi", timeout=0.3))
        assert (response.text, response.failures[0].error) == ("b answers", "ManagedAgentTimeout")

    def test_total_timeout_ends_the_chain_and_the_hung_member_goes_to_the_back(self):
        last = member("c")
        group = Group([member("a", OSError("down")), member("b", hang), last], total_timeout=0.5)
        request = ManagedAgentRequest(prompt="Hi", timeout=60)
        with pytest.raises(ManagedAgentTimeout, match="failover group") as caught:
            group.invoke(request)
        assert "OSError: down" in caught.value.__notes__[0]
        assert not last.requests
        assert group.invoke(request).text == "c answers"

    @pytest.mark.parametrize(
        ("settings", "nested", "shares"),
        [
            ({}, False, [100, 150, 300]),
            ({}, True, [75, 150, 300]),
            ({"hedge_after": 60}, False, [300, 300, 300]),
            ({"at_most_once": True}, False, [300, 300, 300]),
        ],
    )
    def test_members_share_the_time_left_where_that_gives_a_standby_its_turn(self, settings, nested, shares):
        given = []

        def fail(_):
            given.append(current_scope().remaining())
            return ConnectionRefusedError()

        a, b, c = (member(name, fail) for name in "abc")
        with pytest.raises(ConnectionRefusedError):
            Group([Group([a, b]), c] if nested else [a, b, c], total_timeout=300, **settings).invoke(REQUEST)
        assert given == pytest.approx(shares, abs=10)

    @pytest.mark.parametrize("primary", [member("a", hang), OnlyInvoke(hang)], ids=["ours", "another's"])
    def test_a_hung_primary_leaves_the_standby_its_share(self, primary):
        assert Group([primary, member("b")], total_timeout=1).invoke(REQUEST).text == "b answers"

    def test_cancelling_sends_nothing_to_the_standby(self):
        primary, standby = member("a", hang), member("b")

        async def cancel_in_mid_call():
            task = asyncio.create_task(Group([primary, standby]).ainvoke(REQUEST))
            await asyncio.to_thread(eventually, lambda: primary.requests)
            task.cancel()
            await asyncio.wait([task])

        earlier = set(threading.enumerate())
        asyncio.run(cancel_in_mid_call())
        assert eventually(
            lambda: all(t.name != "airflow-consult" for t in {*threading.enumerate()} - earlier)
        )
        assert not standby.requests

    def test_a_hedge_takes_the_first_answer_and_aborts_the_rest(self, metrics):
        response = Group([member("a", hang), member("b")], hedge_after=0.05).invoke(REQUEST)
        assert (response.text, response.failures) == ("b answers", ())
        assert transitions(metrics) == [("cloud_a", "cloud_b")]
        assert eventually(lambda: all(thread.name != "airflow-consult" for thread in threading.enumerate()))

    def test_a_failed_hedge_leaves_the_primary_to_answer(self):
        standby = member("b", OSError())
        primary = member("a", lambda _: eventually(lambda: standby.requests) and "a answers late")
        assert Group([primary, standby], hedge_after=0.01).invoke(REQUEST).text == "a answers late"

    def test_a_prompt_primary_is_not_hedged(self):
        standby = member("b")
        Group([member("a"), standby], hedge_after=30).invoke(REQUEST)
        assert not standby.requests


class TestAtMostOnce:
    def test_only_a_request_that_never_ran_moves_on(self):
        standby = member("b")
        group = Group(
            [member("a", ConnectionResetError(), ConnectionRefusedError()), standby],
            at_most_once=True,
            cooldown=0,
        )
        with pytest.raises(ConnectionResetError):
            group.invoke(REQUEST)
        assert not standby.requests
        assert group.invoke(REQUEST).text == "b answers"

    def test_a_nested_group_never_ran_only_if_none_of_its_members_did(self):
        inner = Group([member("a", ConnectionResetError()), member("b", ConnectionRefusedError())])
        with pytest.raises(ConnectionRefusedError):
            Group([inner, member("c")], at_most_once=True).invoke(REQUEST)


def test_an_agent_that_waits_for_approval_never_fails_over():
    standby = member("b")
    with pytest.raises(ManagedAgentInvocationError, match="approval"):
        Group([member("a", waiting()), standby]).invoke(REQUEST)
    assert not standby.requests
