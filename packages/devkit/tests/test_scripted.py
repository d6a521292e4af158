import copy

import pytest

from airflow_consult.contract import ManagedAgentRequest, ManagedAgentResponse
from airflow_consult.devkit.scripted import ScriptedClient


def ask(agent, prompt):
    return agent.invoke(ManagedAgentRequest(prompt=prompt))


def test_steps_run_in_order_and_the_last_repeats():
    agent = ScriptedClient(
        "One", OSError("down"), ManagedAgentResponse("3", structured=3), lambda r: r.prompt
    )
    assert ask(agent, "a").text == "One"
    with pytest.raises(OSError, match="down"):
        ask(agent, "b")
    assert ask(agent, "c").structured == 3
    assert [ask(agent, prompt).text for prompt in "de"] == ["d", "e"]
    assert [request.prompt for request in agent.requests] == list("abcde")


def test_the_original_sees_what_airflows_copies_were_asked():
    agent = ScriptedClient("Yes")
    ask(copy.deepcopy(agent).rendered(str), "a")
    assert len(agent.requests) == 1


def test_an_empty_script_is_refused():
    with pytest.raises(ValueError, match="at least one step"):
        ScriptedClient()
