"""What holds for every release of ADK."""

import pytest
from google.adk.agents import ParallelAgent, SequentialAgent

from airflow_consult.contract import ManagedAgentInvocationError, ManagedAgentRejected, ManagedAgentUsage


@pytest.mark.parametrize(
    "options", [{}, {"class_method": "async_stream_query"}, {"class_method": "stream_query"}]
)
def test_the_answer_alone(deploy, ask, options):
    sessions = deploy()
    response = ask("tool", vendor_options=options)
    assert response.text == "Café ✓ Claim 4411 is covered."
    assert response.usage == ManagedAgentUsage(22, 14)
    assert response.trace_ref == response.raw[0]["invocation_id"]
    assert not sessions()


@pytest.mark.parametrize(
    ("prompt", "error"),
    [
        ("blocked", ManagedAgentRejected),
        ("long", ManagedAgentInvocationError),
        ("crash", ManagedAgentInvocationError),
    ],
)
def test_a_failed_run_is_an_error_and_leaves_no_session(deploy, ask, prompt, error):
    sessions = deploy()
    with pytest.raises(error):
        ask(prompt)
    assert not sessions()


def test_a_conversation_continues_under_a_run_id(deploy, ask):
    sessions, run_id = deploy(), "manual__2027-01-02T00:00:00+00:00"
    ask("One", session_id=run_id)
    assert ask("Other", session_id="another").text == "Other"
    assert ask("Two", session_id=run_id).text == "One | One | Two"
    assert len(sessions()) == 2


def test_parallel_agents_each_answer(deploy, ask, agent_named):
    deploy(ParallelAgent(name="claims", sub_agents=[agent_named("legal"), agent_named("fraud")]))
    assert ask("tool").text == "\n\n".join(["Café ✓ Claim 4411 is covered."] * 2)


def test_the_last_of_sequential_agents_answers(deploy, ask, agent_named):
    deploy(SequentialAgent(name="claims", sub_agents=[agent_named("draft"), agent_named("review")]))
    response = ask("Hello")
    assert response.raw[-1]["author"] == "review"
    assert response.text == response.raw[-1]["content"]["parts"][0]["text"] != "Hello"
