"""Pinning an agent's version, and the protocols other than Responses."""

import pytest

from airflow_consult.azure import FoundryAgentHook
from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentRequest
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators.foundry import (
    FoundryA2AEmulator,
    FoundryEmulator,
    FoundryInvocationsEmulator,
)

REQUEST = ManagedAgentRequest(prompt="In stock?", timeout=60)


def bind(agent="stock", **options):
    return FoundryAgentHook("foundry").agent(agent, **options)


@pytest.mark.parametrize("kind", [FoundryEmulator, FoundryInvocationsEmulator])
def test_a_hosted_agent_runs_in_a_sandbox_of_that_version(start, kind):
    emulator = start(kind())
    bind(emulator.agent_id, version="2").invoke(REQUEST)
    assert emulator.versions == {emulator.invocations[0].session_id: "2"}
    assert not emulator.open_sessions


def test_a_prompt_agent_is_named_with_its_version_also_in_the_background(start):
    emulator = start(FoundryEmulator(hosted=False))
    agent = bind(version="2")
    agent.invoke(REQUEST)
    run = agent.submit(REQUEST)
    assert eventually(lambda: bind().poll(run))
    reference = {"type": "agent_reference", "name": "stock", "version": "2"}
    assert [each.body["agent_reference"] for each in emulator.invocations] == [reference] * 2


def test_the_answer_of_another_version_is_an_error(emulator):
    emulator.script(emulator.response(emulator.message("Yes."), agent_reference={"version": "3"}))
    with pytest.raises(ManagedAgentInvocationError, match="'3' answered in place of '2'"):
        bind(version="2").invoke(REQUEST)


def test_invocations_take_a_shaped_payload(start):
    emulator = start(FoundryInvocationsEmulator())
    bind("stock/invocations", input_key="in.text", inputs={"n": 1}, session_key="thread").invoke(REQUEST)
    [sent] = emulator.invocations
    assert sent.body == {"in": {"text": "In stock?"}, "n": 1, "thread": sent.session_id}


@pytest.mark.parametrize("version", ["1.0", "0.3"])
def test_a2a_is_reached_with_the_connections_own_token(start, version):
    start(FoundryA2AEmulator(version=version))
    assert bind(protocol="a2a").invoke(REQUEST).text == "You asked: In stock?"
