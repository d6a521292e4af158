"""Replies in the formats that model vendors and protocols document."""

import pytest

from airflow_consult.contract import ManagedAgentUsage
from airflow_consult.contract.adapter.replies import read_frames, read_value


def converse(stop, *deltas, role="assistant"):
    return [
        {"messageStart": {"role": role}},
        *({"contentBlockDelta": {"contentBlockIndex": 0, "delta": delta}} for delta in deltas),
        {"contentBlockStop": {"contentBlockIndex": 0}},
        {"messageStop": {"stopReason": stop}},
    ]


def completion(stop, key="message", **message):
    return {"id": "run", "choices": [{"index": 0, key: message, "finish_reason": stop}]}


def response(status, *items, **more):
    return {"object": "response", "id": "run", "status": status, "output": list(items), **more}


METADATA = {"metadata": {"usage": {"inputTokens": 3, "outputTokens": 2}}}
STREAMS = {
    "harness": [
        {"hookEvent": {"type": "before_invocation", "decision": "allow"}},
        *converse("tool_use", {"text": "Let me check."}, {"toolUse": {"input": "{}"}}),
        *converse("tool_result", {"toolResult": [{"text": "PRIVATE"}]}, role="user"),
        METADATA,
        *converse("end_turn", {"reasoningContent": {"text": "PRIVATE"}}, {"text": "Cov"}, {"text": "ered."}),
    ],
    "chat completion": [
        completion(None, "delta", content="Let me check.", tool_calls=[{"id": "1"}]),
        completion("tool_calls", "delta"),
        completion(None, "delta", reasoning_content="PRIVATE"),
        completion(None, "delta", content="Cov"),
        {"id": "run", "choices": [], "usage": {"prompt_tokens": 3, "completion_tokens": 2}},
        completion("stop", "delta", content="ered."),
    ],
    "responses": [
        {"type": "response.created", "response": response("in_progress", instructions="PRIVATE")},
        {"type": "response.output_text.delta", "delta": "Cov"},
        {
            "type": "response.completed",
            "response": response(
                "completed",
                {"type": "reasoning", "summary": [{"type": "summary_text", "text": "PRIVATE"}]},
                {"type": "message", "content": [{"type": "output_text", "text": "Covered."}]},
                usage={"input_tokens": 3, "output_tokens": 2},
            ),
        },
    ],
    "anthropic": [
        {"type": "message_start", "message": {"id": "run", "usage": {"input_tokens": 3, "output_tokens": 1}}},
        {"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "PRIVATE"}},
        {"type": "content_block_delta", "delta": {"type": "text_delta", "text": "Covered."}},
        {"type": "message_delta", "delta": {"stop_reason": "end_turn"}, "usage": {"output_tokens": 2}},
    ],
    "ag-ui": [
        {"type": "RUN_STARTED", "runId": "run"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "1", "delta": "Let me check."},
        {"type": "TOOL_CALL_START", "toolCallId": "t"},
        {"type": "REASONING_MESSAGE_CONTENT", "messageId": "2", "delta": "PRIVATE"},
        {"type": "TEXT_MESSAGE_CONTENT", "messageId": "3", "delta": "Cov"},
        {"type": "TEXT_MESSAGE_CHUNK", "delta": "ered."},
        {"type": "RUN_FINISHED", "runId": "run"},
    ],
}


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_gives_its_last_turn(name):
    answer = read_frames(STREAMS[name])
    assert answer.text == "Covered."
    assert answer.usage == (None if name == "ag-ui" else ManagedAgentUsage(3, 2))
    assert answer.trace_ref == (None if name == "harness" else "run")


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_cut_after_any_frame_is_an_error(outcome, name):
    frames = STREAMS[name]
    assert {outcome(read_frames, frames[:end]) for end in range(len(frames))} <= {"<terminal>", "<transient>"}


@pytest.mark.parametrize(
    ("stop", "expected"),
    [
        ("stop_sequence", "Cov"),
        ("content_filtered", "<rejected>"),
        ("guardrail_intervened", "<rejected>"),
        ("max_tokens", "<terminal>"),
        ("max_iterations_exceeded", "<terminal>"),
        ("max_output_tokens_exceeded", "<terminal>"),
        ("model_context_window_exceeded", "<terminal>"),
        ("limit_turns", "<terminal>"),
        ("interrupted", "<terminal>"),
        ("partial_turn", "<terminal>"),
        ("hook_stopped", "<terminal>"),
        ("tool_use", "<terminal>"),
        ("timeout_exceeded", "<terminal>"),
        ("malformed_model_output", "<transient>"),
        ("malformed_tool_use", "<transient>"),
    ],
)
def test_a_stop_reason_decides_the_bucket(outcome, stop, expected):
    assert outcome(read_frames, [*converse(stop, {"text": "Cov"}), METADATA]) == expected


@pytest.mark.parametrize(
    ("name", "bucket"), [("internalServerException", "transient"), ("validationException", "terminal")]
)
def test_an_error_event_of_a_harness_wins(outcome, name, bucket):
    assert (
        outcome(read_frames, [*converse("end_turn", {"text": "Cov"}), {name: {"message": "x"}}])
        == f"<{bucket}>"
    )


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (completion("stop", content="Covered.", reasoning="PRIVATE"), "Covered."),
        (completion("length", content="Cov"), "<terminal>"),
        (completion("content_filter", content=None), "<rejected>"),
        (completion("stop", content=None, refusal="No."), "<rejected>"),
        (completion("tool_calls", content="Let me check.", tool_calls=[{"id": "1"}]), "<terminal>"),
        (response("incomplete", incomplete_details={"reason": "max_output_tokens"}), "<terminal>"),
        (response("failed", error={"code": "server_error", "message": "Down."}), "<transient>"),
        (response("completed", {"type": "mcp_approval_request"}), "<terminal>"),
        (response("completed", {"type": "message", "content": [{"type": "refusal"}]}), "<rejected>"),
        ({"type": "message", "role": "assistant", "content": [], "stop_reason": "refusal"}, "<rejected>"),
        ({"type": "RUN_ERROR", "message": "Broke."}, "<terminal>"),
        (
            {"input": "Is it?", "context": [{"page_content": "The policy."}], "answer": "Covered."},
            "Covered.",
        ),
    ],
)
def test_a_whole_reply(outcome, value, expected):
    assert outcome(read_value, value) == expected


def test_strands_text_with_only_some_events_loses_its_filler():
    tool = "{'delta': {}, 'current_tool_use': {'name': 'x'}, 'agent': <Agent>, 'system': 'PRIVATE'}"
    assert read_frames(["Let me check.", tool, "Cov", "ered."]).text == "Covered."


def test_strands_deltas_alone_give_the_text_after_the_last_tool():
    deltas = [{"text": "Let me check."}, {"toolUse": {"input": "{}"}}, {"text": "Cov"}, {"text": "ered."}]
    assert (
        read_frames({"event": {"contentBlockDelta": {"delta": each}}} for each in deltas).text == "Covered."
    )


def test_an_entrypoints_own_result_after_strands_events_is_the_answer():
    assert read_frames([{"init_event_loop": True}, {"result": "Covered."}]).text == "Covered."
    frames = [*converse("end_turn", {"text": "Done."}), {"type": "final", "result": {"amount": 1200}}]
    assert read_frames(frames).text == '{"amount": 1200}'


def test_strands_text_events_alone_give_the_last_turn():
    frames = [
        f"{{'data': {text!r}, 'agent': <Agent object at 0x1>, 'event_loop_cycle_id': UUID('{cycle}')}}"
        for cycle, text in [(1, "Let me check."), (2, 'It\'s "承認"\n'), (2, "\x00\\🙂")]
    ]
    assert read_frames(frames).text == 'It\'s "承認"\n\x00\\🙂'
