"""Agent ids, messages and options, as they reach Snowflake."""

from urllib.parse import unquote

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_consult.contract import ManagedAgentRef, ManagedAgentRequest

REQUEST = ManagedAgentRequest(prompt="Hello")


@pytest.mark.parametrize(
    ("agent_id", "path"),
    [
        ("db.s.a", "db/schemas/s/agents/a"),
        (" DB . S . A\r\n", "DB/schemas/S/agents/A"),
        ('USER$ZOE."My.Schema"."a/b?!"', "USER%24ZOE/schemas/%22My.Schema%22/agents/%22a%2Fb%3F%21%22"),
        ('D.".."."say ""é"""', "D/schemas/%22..%22/agents/%22say%20%22%22%C3%A9%22%22%22"),
        ("D.S.A!VERSION$2", "D/schemas/S/agents/A/versions/VERSION%242"),
        ("D.S.A!live", "D/schemas/S/agents/A/versions/live"),
    ],
)
def test_the_id_gives_the_path(emulator, hook, agent_id, path):
    hook.agent(agent_id).invoke(REQUEST)
    assert [request.path for request in emulator.requests] == [f"/api/v2/databases/{path}:run"]


def test_the_version_is_on_the_ref(hook):
    assert hook.agent('D.S."a!b"!LAST').ref == ManagedAgentRef("snowflake.cortex_agent", 'D.S."a!b"', "LAST")


@pytest.mark.parametrize(
    "agent_id", ["A", "S.A", "X.D.S.A", "D..A", "D.S.my-agent", 'D.S."A', 'D.S.""', "D.S.A!", "D.S.A/../B"]
)
def test_a_malformed_id_is_refused_when_it_is_bound(hook, agent_id):
    with pytest.raises(ValueError, match=r"DATABASE\.SCHEMA\.NAME"):
        hook.agent(agent_id)


@settings(derandomize=True, max_examples=40, deadline=None, suppress_health_check=list(HealthCheck))
@given(st.text(st.characters(exclude_categories=["Cc", "Cs"], exclude_characters="{"), min_size=1))
def test_any_quoted_name_stays_one_segment(emulator, hook, name):
    quoted = '"' + name.replace('"', '""') + '"'
    hook.agent(f"D.S.{quoted}").invoke(REQUEST)
    request = emulator.requests[-1]
    assert [unquote(part) for part in request.path.split("/")[7:]] == ["agents", f"{quoted}:run"]
    assert not request.query


def sent(emulator):
    return [(m["role"], m["content"][0]["text"]) for m in emulator.invocations[-1].body["messages"]]


def messages(*turns):
    return [{"role": role, "content": text} for role, text in turns]


def test_history_is_sent_as_it_is(emulator, agent):
    history = [("user", "Q1"), ("assistant", "A1"), ("user", "Q2")]
    agent.invoke(ManagedAgentRequest(messages=messages(*history)))
    assert sent(emulator) == history


@pytest.mark.parametrize(("role", "options"), [("system", {}), ("assistant", {"keep_session": True})])
def test_history_that_cortex_would_refuse_becomes_one_message(emulator, agent, role, options):
    agent.invoke(
        ManagedAgentRequest(messages=messages((role, "Be brief"), ("user", "Q")), vendor_options=options)
    )
    assert sent(emulator) == [("user", f"{role}: Be brief\n\nuser: Q")]


def test_tool_choice_is_sent(emulator, ask):
    ask(tool_choice={"type": "required", "name": ["Search1"]})
    assert emulator.invocations[0].body["tool_choice"] == {"type": "required", "name": ["Search1"]}


@pytest.mark.parametrize(
    "options",
    [
        {"variables": {"tenant": "other"}},
        {"thread_id": 1},
        {"max_table_rows": -1},
        {"tool_choice": {"type": "sometimes"}},
        {"tool_choice": {"type": "auto", "names": ["Search1"]}},
    ],
)
def test_a_bad_option_is_refused_when_it_is_bound(hook, options):
    with pytest.raises(ValueError, match=next(iter(options))):
        hook.agent("D.S.A", **options)


def test_calls_share_a_connection(emulator, ask):
    for keep_session in (False, True, False):
        ask(keep_session=keep_session)
    assert emulator.connections_accepted == 1
