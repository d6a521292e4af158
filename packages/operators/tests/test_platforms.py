"""The one trigger, on each other platform with background runs whose package is installed."""

import time

import pytest

from airflow_consult.contract import ManagedAgentRejected, ManagedAgentTimeout


@pytest.fixture(
    params=[("snowflake", "CortexAgentHook", "cortex"), ("azure", "FoundryAgentHook", "foundry")],
    ids=["cortex", "foundry"],
)
def platform(request, task, monkeypatch):
    package, hook, name = request.param
    hook_class = getattr(pytest.importorskip(f"airflow_consult.{package}"), hook)
    emulators = pytest.importorskip(f"airflow_consult.devkit.emulators.{name}")
    with getattr(emulators, f"{name.title()}Emulator")() as emulator:
        for variable, value in emulator.environment("claims").items():
            monkeypatch.setenv(variable, value)
        agent = hook_class("claims").agent(emulator.agent_id)
        yield emulator, lambda **given: task(agent=agent, deferrable=True, poll_interval=0.05, **given)
        assert (len(emulator.invocations), emulator.open_sessions) == (1, set())


def test_an_answer_arrives_and_its_tokens_are_counted_once(platform, metrics):
    emulator, deferred = platform
    emulator.script(emulator.stream("Yes.").after(0.3))
    asking = deferred()
    assert asking.run_deferred() == "Yes."
    assert sorted(metrics) == ["duration", "input_tokens", "output_tokens"]
    assert asking.xcom["consultation"]["usage"]["input_tokens"] > 0


def test_a_rejection_stays_one(platform):
    emulator, deferred = platform
    emulator.script(emulator.blocked().after(0.3))
    with pytest.raises(ManagedAgentRejected):
        deferred().run_deferred()


def test_a_late_run_is_cancelled(platform, monkeypatch):
    emulator, deferred = platform
    emulator.script(emulator.answer("Late.").stalled())
    asking = deferred(timeout=900)
    asking.defer()
    monkeypatch.setattr(time, "time", lambda now=time.time: now() + 1800)
    with pytest.raises(ManagedAgentTimeout):
        asking.resume(asking.fire())
