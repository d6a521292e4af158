"""Agents that answer in one call: finding their method, and giving each framework what it takes."""

import json

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from airflow_consult.contract import ManagedAgentError, ManagedAgentInvocationError, ManagedAgentTimeout
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators import Reply

HISTORY = [
    {"role": "user", "content": [{"type": "text", "text": "Look at claim 4411."}]},
    {"role": "assistant", "content": [{"type": "text", "text": "Done."}]},
    {"role": "user", "content": [{"type": "text", "text": "Is it covered?"}]},
]
KEYS = st.sampled_from(
    ["output", "messages", "id", "sessions", "state", "name", "parameters", "required", "x"]
)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers(-(10**20), 10**20) | st.text(max_size=5) | st.just("query"),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=8,
)
seeded = settings(max_examples=40, derandomize=True, deadline=None, suppress_health_check=list(HealthCheck))


def app(method, mode=""):
    members = {
        method.__name__: staticmethod(method),
        "register_operations": lambda _: {mode: [method.__name__]},
    }
    return type("App", (), members)()


@pytest.mark.parametrize(
    "framework", ["google-adk", "langgraph", "langchain", "ag2", "llama-index", "custom"]
)
def test_every_framework_answers_with_no_options_and_one_look_up(start, bind, ask, framework):
    emulator, agent = start(framework=framework, has_store=True), bind()
    emulator.script(emulator.stream("Covered."))
    assert ask(agent=agent).text == ask(agent=agent, messages=HISTORY[-1:]).text == "Covered."
    assert [invocation.prompt for invocation in emulator.invocations] == [
        "Is claim 4411 covered?",
        "Is it covered?",
    ]
    assert [call.method for call in emulator.calls].count("GetReasoningEngine") == 1


@pytest.mark.parametrize(
    ("framework", "method"),
    [("custom", "query"), ("google-adk", "async_stream_query"), ("google-adk", "stream_query")],
)
def test_class_method_serves_a_caller_who_may_not_read_the_spec(start, ask, framework, method):
    emulator = start(framework=framework)
    emulator.overrides["GetReasoningEngine"] = emulator.failure("forbidden")
    with pytest.raises(ManagedAgentInvocationError, match=r"reasoningEngines\.get.*class_method"):
        ask()
    assert ask("Hello", options={"class_method": method}).text == "You asked: Hello"
    assert not emulator.open_sessions


@pytest.mark.parametrize(
    ("framework", "spec"), [("custom", {}), ("google-adk", {"agentFramework": "google-adk"})]
)
def test_a_spec_may_list_no_methods(start, ask, framework, spec):
    start(framework=framework).overrides["GetReasoningEngine"] = Reply.json({"spec": spec})
    assert ask("Hello").text == "You asked: Hello"


def test_an_adk_agent_is_known_by_its_methods(emulator, ask):
    emulator.app.agent_framework = "custom"
    assert ask("Hello").text == "You asked: Hello"
    assert not emulator.open_sessions


def test_a_custom_agent_gets_the_parameters_that_it_declares(start, ask):
    def query(claim_text, user_id, session_id=None):
        return f"{claim_text} {user_id} {session_id}"

    start(app=app(query))
    assert ask("Hello").text == "Hello airflow None"
    assert ask("Hello", session_id="Run 1").text == "Hello airflow Run 1"


def test_a_custom_agent_may_only_stream(start, ask):
    def stream_query(prompt):
        yield from ["You asked: ", prompt]

    start(app=app(stream_query, "stream"))
    assert ask("Hello").text == "You asked: Hello"


def test_an_unknown_method_is_called_only_by_name(start, ask):
    def review(claim):
        return {"verdict": f"{claim} is covered.", "amount": 4411}

    start(app=app(review))
    with pytest.raises(ManagedAgentInvocationError, match=r"it has review.*class_method"):
        ask()
    response = ask("A", options={"class_method": "review", "input_key": "claim", "text_key": "verdict"})
    assert response.text == "A is covered."
    assert json.dumps(response.raw) == '{"output": {"amount": 4411, "verdict": "A is covered."}}'


def test_langgraph_takes_messages_inside_its_input(start, ask):
    emulator = start(framework="langgraph")
    ask(messages=HISTORY)
    assert emulator.calls[-1].arguments["input"] == {"messages": HISTORY}


@pytest.mark.parametrize("options", [{}, {"class_method": "query"}])
def test_a_custom_agent_may_take_messages(start, ask, options):
    def query(input=None, messages=()):
        return f"{messages == HISTORY}."

    start(app=app(query))
    assert ask(messages=HISTORY, options=options).text == "True."


@pytest.mark.parametrize("framework", ["langchain", "ag2", "llama-index", "custom"])
def test_a_history_is_refused_where_it_has_no_place(start, ask, framework):
    emulator = start(framework=framework)
    with pytest.raises(ValueError, match="one prompt"):
        ask(messages=HISTORY)
    assert not emulator.invocations


@pytest.mark.parametrize("framework", ["langgraph", "langchain"])
def test_a_store_keeps_conversations_apart(start, ask, framework):
    emulator = start(framework=framework, has_store=True)
    kept = ask(options={"keep_session": True}).session_id
    assert ask(session_id=kept).session_id == kept
    assert ask().session_id is None
    first, second, one_off = (invocation.session_id for invocation in emulator.invocations)
    assert first == second == kept != one_off


@pytest.mark.parametrize(
    ("framework", "options", "remedy", "runs"),
    [
        ("langgraph", {}, "checkpointer", 0),
        ("langgraph", {"class_method": "query"}, "session_key", 0),
        ("langchain", {}, "chat_history", 1),
        ("ag2", {}, "keeps no conversations", 0),
        ("llama-index", {}, "keeps no conversations", 0),
        ("custom", {}, "keeps no conversations", 0),
    ],
)
def test_a_session_id_is_never_ignored(start, ask, framework, options, remedy, runs):
    emulator = start(framework=framework)
    with pytest.raises((ValueError, ManagedAgentInvocationError), match=remedy):
        ask(session_id="claim", options=options)
    assert len(emulator.invocations) == runs


def test_an_output_over_the_limit_is_refused(start, ask):
    emulator = start(framework="custom")
    emulator.script(emulator.answer("x" * 5_000_000))
    assert len(ask().text) == 5_000_000  # Past gRPC's own default limit.
    with pytest.raises(ManagedAgentInvocationError, match="max_response_bytes") as caught:
        ask(options={"max_response_bytes": 10})
    assert not caught.value.never_ran


def test_an_output_nested_too_deeply_is_refused(start, ask):
    start(framework="custom").script(Reply([b'{"output": ' + b"[" * 60 + b"]" * 60 + b"}"]))
    with pytest.raises(ManagedAgentInvocationError, match="nested"):
        ask()


@pytest.mark.parametrize("method", ["GetReasoningEngine", "query"])
def test_a_unary_call_is_cancelled_at_the_deadline(start, ask, method):
    emulator = start(framework="custom")
    ask()
    emulator.overrides[method] = Reply().stalled()
    with pytest.raises(ManagedAgentTimeout):
        ask(timeout=0.5)
    assert eventually(lambda: not emulator.in_flight)


@pytest.mark.parametrize(
    "method", ["query", "async_create_session", "async_list_sessions", "GetReasoningEngine"]
)
def test_any_output_gives_an_answer_or_an_error_of_ours(start, bind, ask, method):
    emulator = start(framework="google-adk" if "session" in method else "custom")
    hook = bind().hook

    @seeded
    @given(VALUES)
    def check(value):
        spec = {"spec": {"classMethods": [{"name": "query", "parameters": value, "api_mode": value}]}}
        is_spec = method == "GetReasoningEngine"
        emulator.overrides[method] = Reply.json(spec if is_spec else {"output": value})
        agent = bind() if is_spec else hook.agent(emulator.agent_id)
        try:
            text = ask(agent=agent, session_id="claim" if "session" in method else None).text
        except ManagedAgentError:
            return
        assert text.strip()

    check()


class Reporter:
    def register_operations(self):
        return {"": ["query"]}

    def query(self, topic="news", **others):
        return f"{topic} {sorted(others.items())}"


def test_a_lone_optional_parameter_gets_the_prompt(start, ask):
    start(app=Reporter())
    assert ask("bays").text == "bays []"


def test_other_arguments_can_be_given(start, ask):
    start(app=Reporter())
    answer = ask("bays", session_id="s", options={"inputs": {"style.tone": "dry"}, "session_key": "chat"})
    assert answer.text == "bays [('chat', 's'), ('style', {'tone': 'dry'})]"
