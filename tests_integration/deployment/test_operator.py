"""ManagedAgentOperator on a running Airflow."""

import random
import time

import pytest


@pytest.fixture
def claims(deployment, platforms):
    return platforms["claims"]


@pytest.fixture
def never_answers(claims):
    claims.script(claims.answer("Too late.").stalled())


def until_polled(deployment, emulator):
    emulator.requests.clear()
    deployment.until("a poll arrives", lambda: any(b"GetTask" in each.body for each in emulator.requests))


def until_nothing_is_open(deployment, emulator):
    deployment.until("the run is cancelled", lambda: not emulator.open_sessions and not emulator.in_flight)


def test_a_deferred_task_frees_its_worker_and_outlives_a_triggerer(deployment, claims):
    claims.script(claims.answer('{"covered": true}'))
    claims.poll_faults = [claims.task("working"), claims.failure("unavailable")] * 10_000
    run = deployment.trigger("deferred")
    run.until_deferred()

    bystander = deployment.trigger("bystander")  # It needs the only slot of the deferred task's pool.
    assert bystander.outcome() == ["success"]
    assert bystander.xcoms() == ["guarded"]
    assert deployment.listening() <= {"127.0.0.1"}

    until_polled(deployment, claims)
    deployment.stop("triggerer")
    deployment.start("triggerer")
    until_polled(deployment, claims)
    assert (run.tasks(), len(claims.open_sessions)) == (["deferred"], 1)

    claims.poll_faults = []
    assert run.outcome() == ["success"], run.log()
    assert run.xcoms() == [{"covered": True}]
    assert run.xcoms("consultation")[0]["answered_by"]["name"] == "claims/"
    assert (len(claims.invocations), claims.open_sessions) == (1, set())
    assert "key-of-claims" not in run.log()


@pytest.mark.usefixtures("never_answers")
def test_the_run_is_cancelled_at_the_deadline(deployment, claims):
    run = deployment.trigger("deadline")
    assert run.outcome() == ["failed"]
    assert "ManagedAgentTimeout" in run.log()
    assert (len(claims.invocations), claims.open_sessions) == (1, set())


def test_clearing_a_deferred_task_cancels_its_run_and_asks_again(deployment, claims):
    claims.script(claims.answer("Too late.").stalled(), claims.answer('{"covered": false}'))
    run = deployment.trigger("cleared")
    run.until_deferred()
    until_polled(deployment, claims)
    run.clear()
    assert run.outcome() == ["success"], run.log()
    assert run.xcoms() == ['{"covered": false}']
    assert (len(claims.invocations), claims.open_sessions) == (2, set())


@pytest.mark.usefixtures("never_answers")
@pytest.mark.parametrize("dag_id", ["deferred", "blocking"])
def test_failing_a_task_cancels_its_run(deployment, claims, dag_id):
    run = deployment.trigger(dag_id)
    until_polled(deployment, claims)
    assert run.tasks() == ["deferred" if dag_id == "deferred" else "running"]
    assert claims.open_sessions
    run.mark_failed()
    until_nothing_is_open(deployment, claims)
    assert run.outcome() == ["failed"]
    assert len(claims.invocations) == 1


def test_an_error_keeps_its_class_across_deferral(deployment, claims):
    claims.script(claims.blocked())
    run = deployment.trigger("deferred")
    assert run.outcome() == ["failed"]
    assert "ManagedAgentRejected" in run.log()
    assert not claims.open_sessions


def test_a_retry_reconnects_where_airflow_has_the_task_state_store(deployment, claims):
    run = deployment.trigger("retried")
    assert run.outcome() == ["success"], run.log()
    assert (run.tasks("try_number"), run.xcoms()) == ([2], ["claims: Covered?"])
    assert len(claims.invocations) == (1 if deployment.release >= (3, 3) else 2)


def test_a_later_task_continues_the_conversation(deployment, claims):
    run = deployment.trigger("conversation")
    assert run.outcome() == ["success", "success"], run.log()
    assert run.xcoms() == ["claims: Covered?", "claims: claims: Covered?"]
    assert len({invocation.session_id for invocation in claims.invocations}) == 1


def test_mapped_tasks_each_reach_their_own_tenant(deployment, platforms):
    run = deployment.trigger("tenants")
    assert run.outcome() == ["success"] * 4 + ["failed"], run.log()
    assert run.xcoms() == ["north: For all", "south: For all", "north: For north", "south: For south"]
    assert [len(platforms[name].invocations) for name in ("north", "south", "claims")] == [2, 2, 0]


def test_parsing_again_changes_no_dag(deployment):
    hashes = "select dag_id, dag_hash from serialized_dag order by 1, 2"
    before = deployment.sql(hashes)
    deployment.airflow("dags", "reserialize")
    assert deployment.sql(hashes) == before
    assert not deployment.sql("select dag_id from serialized_dag where cast(data as text) like '% at 0x%'")


@pytest.mark.timeout(3600)
def test_a_task_that_is_cleared_at_random_moments_only_ever_gives_its_own_answer(deployment, claims):
    rng, run = random.Random(7), deployment.trigger("cleared_often")
    claims.script(lambda asked: claims.answer(asked.prompt).after(rng.uniform(0, 1.5)))

    def state():
        if run.tasks() == [None]:  # The scheduler can close a Dag run just as its task is cleared.
            reopen = "update dag_run set state = 'queued' where run_id = ? and state = 'success'"
            deployment.sql(reopen, run.run_id)
        return run.tasks()[0]

    def until_it_has(*states):
        deployment.until(f"the task is {states[0]}", lambda: state() in (*states, "failed"))

    with deployment.repeatable("tasks", "clear", "cleared_often", "--yes") as clear:
        for number in range(50):
            until_it_has("deferred", "success")
            time.sleep(rng.uniform(0, 2))
            clear()
            if number % 2:
                until_it_has("success")
                assert run.tasks() == ["success"], run.log()[-5000:]
                clear()
    until_it_has("success")
    successes = [line.split(" got ") for line in (deployment.home / "successes").read_text().splitlines()]
    assert len(successes) > 25
    assert [(own, got) for own, got in successes if own != got] == []


def test_an_answer_with_a_nul_is_stored(deployment, claims):
    claims.script(claims.answer("Pay\0 40."))
    run = deployment.trigger("blocking")
    assert (run.outcome(), run.xcoms()) == (["success"], ["Pay\ufffd 40."])


def test_tasks_share_a_cool_down_past_a_hung_primary(deployment, claims):
    claims.script(claims.answer("Too late.").stalled())
    run = deployment.trigger("shared_cooldown")
    assert run.outcome() == ["success"] * 5, run.log()
    assert len(claims.invocations) == 1
