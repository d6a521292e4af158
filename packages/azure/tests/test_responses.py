"""What is sent over the Responses protocol, and what is left open afterwards."""

from dataclasses import replace

import pytest

from airflow_consult.contract import (
    ManagedAgentInvocationError,
    ManagedAgentRequest,
    ManagedAgentTimeout,
    ManagedAgentTransientError,
)
from airflow_consult.devkit.emulators import Reply

KEEP = ManagedAgentRequest(prompt="Hello", vendor_options={"keep_session": True})


def deletions(emulator):
    return [
        request.path.partition("/endpoint/")[2] for request in emulator.requests if request.method == "DELETE"
    ]


def test_messages_keep_their_roles(emulator, ask):
    parts = [{"type": "text", "text": "And 4412?"}, {"type": "text", "text": "Be brief."}]
    ask([{"role": "Assistant", "content": "4411 is covered."}, {"role": "user", "content": parts}])
    assert emulator.invocations[0].body["input"] == [
        {"type": "message", "role": "assistant", "content": "4411 is covered."},
        {"type": "message", "role": "user", "content": "And 4412?\n\nBe brief."},
    ]


@pytest.mark.parametrize(
    ("question", "options", "message"),
    [
        ([{"role": "tool", "content": "7"}], {}, "no role 'tool'"),
        ([{"role": "user", "content": [{"type": "image"}]}], {}, "only text"),
        ("Hello", {"text_key": "verdict"}, "invocations protocol"),
    ],
)
def test_what_foundry_would_drop_is_refused_first(emulator, ask, question, options, message):
    with pytest.raises(ValueError, match=message):
        ask(question, keep_session=True, **options)
    assert not emulator.requests


def test_a_prompt_with_half_a_character_is_sent(emulator, ask):
    emulator.script(emulator.answer("Yes."))
    ask("Cut \ud83d")
    assert emulator.invocations[0].prompt == "Cut \ud83d"


def test_each_one_off_call_has_a_sandbox_of_its_own(emulator, ask):
    assert [ask().session_id, ask().session_id] == [None, None]
    sandboxes = [invocation.session_id for invocation in emulator.invocations]
    assert len(set(sandboxes)) == 2
    assert deletions(emulator) == [f"sessions/{sandbox}" for sandbox in sandboxes]


def test_the_sandbox_that_foundry_names_is_released_as_one_segment(emulator, ask):
    emulator.script(replace(emulator.answer("Yes."), headers={"x-agent-session-id": ".."}))
    ask()
    assert deletions(emulator) == ["sessions/%2E%2E"]


def test_nothing_is_released_that_was_never_opened(emulator, ask, caplog):
    emulator.script(emulator.failure("forbidden"), emulator.answer("Yes."))
    with pytest.raises(ManagedAgentInvocationError):
        ask()
    emulator.hosted = False
    ask()
    assert not deletions(emulator)
    assert "Could not release" not in caplog.text


def test_a_refusal_from_inside_the_sandbox_may_have_acted(emulator, ask):
    emulator.script(lambda seen: Reply(status=429, headers={"x-agent-session-id": seen.session_id}))
    with pytest.raises(Exception, match="429") as caught:
        ask()
    assert not caught.value.never_ran
    assert not emulator.open_sessions


def test_a_conversation_that_nobody_can_continue_is_released(emulator, ask):
    ask()
    emulator.script(emulator.crashed(), emulator.answer("Yes.").stalled())
    with pytest.raises(ManagedAgentTransientError, match="server_error"):
        ask(keep_session=True)
    with pytest.raises(ManagedAgentTimeout):
        ask(keep_session=True, timeout=1)
    assert not emulator.open_sessions


def test_a_named_conversation_outlives_a_failure(emulator, ask):
    conversation = ask(keep_session=True).session_id
    emulator.script(emulator.crashed())
    with pytest.raises(ManagedAgentTransientError):
        ask(session_id=f" {conversation}\n")
    assert emulator.invocations[1].body["conversation"] == conversation
    assert not deletions(emulator)


def test_a_made_up_session_id_says_how_to_get_one(ask):
    with pytest.raises(ManagedAgentInvocationError, match="keep_session=True"):
        ask(session_id="ticket-42")


def test_a_background_run_starts_and_continues_a_conversation(emulator, agent):
    run = agent.submit(KEEP)
    conversation = agent.poll(run).session_id
    agent.release(run)
    emulator.script(emulator.answer("Yes.").stalled())
    agent.cancel(agent.submit(ManagedAgentRequest(prompt="And then?", session_id=conversation)))
    assert [invocation.body["conversation"] for invocation in emulator.invocations] == [conversation] * 2
    assert emulator.requests[-1].path.endswith("/cancel")
    assert not deletions(emulator)


def test_a_cancelled_run_takes_its_new_conversation_with_it(emulator, agent):
    emulator.script(emulator.answer("Yes.").stalled())
    agent.cancel(agent.submit(KEEP))
    assert not emulator.open_sessions


def test_cancelling_a_run_that_is_over_is_no_error(emulator, agent, caplog):
    run = agent.submit(ManagedAgentRequest(prompt="Hello"))
    agent.cancel(run)
    agent.cancel(run)
    assert not emulator.open_sessions
    assert "Could not release" not in caplog.text


def test_a_run_that_answers_at_once_needs_no_poll(emulator, agent):
    emulator.start_run = emulator.reply_to
    assert agent.submit(ManagedAgentRequest(prompt="Hello")).text == "You asked: Hello"
    assert not emulator.open_sessions


def test_a_poll_is_repeated_only_if_it_can_get_better(emulator, agent):
    run = agent.submit(ManagedAgentRequest(prompt="Hello"))
    for passing in (emulator.failure("throttled"), Reply(status=424), emulator.answer("Yes.").cut()):
        emulator.retrieve_run = lambda run, reply=passing: reply
        assert agent.poll(run) is None
    emulator.retrieve_run = lambda run: emulator.failure("not_found")
    with pytest.raises(ManagedAgentInvocationError, match="404"):
        agent.poll(run)
