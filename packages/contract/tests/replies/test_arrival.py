"""A reply is read as it arrives: it shows progress, and reading ends when the call does."""

import json

import pytest

from airflow_consult.contract import ManagedAgentError, ManagedAgentProgress
from airflow_consult.contract.adapter import Aborted, Scope
from airflow_consult.contract.adapter.replies import parse_json, read_frames, read_reply

ROWS = [{"id": number, "tags": ["a,]", {"b": '"}'}]} for number in range(70_000)]


def progress_of(frames):
    told = []
    read_frames(frames, on_progress=told.append)
    return [(each.kind, each.text) for each in told]


def test_progress_has_text_tools_and_status_but_no_reasoning_or_tool_data():
    frames = [
        {"type": "status", "message": "Looking"},
        {"type": "thinking", "content": "PRIVATE"},
        {"type": "tool_call", "name": "stock", "args": {"key": "PRIVATE"}},
        {"type": "tool_result", "content": "PRIVATE"},
        *({"type": "token", "content": piece} for piece in ("<thi", "nk>PRIVATE</think>", "Cov", "ered.")),
    ]
    assert progress_of(frames) == [
        ("status", "Looking"),
        ("tool", "stock"),
        ("text", "Cov"),
        ("text", "ered."),
    ]


def test_progress_has_only_what_is_new_in_a_snapshot():
    assert progress_of(["It is", "It is cov", "It is covered."]) == [
        ("text", piece) for piece in ("It is", " cov", "ered.")
    ]


@pytest.mark.parametrize(
    "recording", ["amazon_sse_strands_tool.sse", "google_adk_tool.ndjson"], indirect=True
)
def test_a_framework_with_its_own_reader_shows_progress_too(recording):
    told = progress_of(recording.frames)
    after_tool = told[[kind for kind, _ in told].index("tool") :]
    assert "".join(text for kind, text in after_tool if kind == "text") == recording.expected["text"]


@pytest.mark.parametrize("frame", [b'data: {"delta": "Cov"}\n\n', b'{"delta": "Cov"}\n'])
def test_a_frame_is_told_before_the_next_chunk_is_asked_for(frame):
    told = []

    def chunks():
        yield frame
        assert told == [ManagedAgentProgress("text", "Cov")]
        yield frame.replace(b"Cov", b"ered.")

    answer = read_reply(chunks(), content_type="application/json", max_bytes=100, on_progress=told.append)
    assert answer.text == "Covered."


@pytest.mark.parametrize(
    "body", [json.dumps({"rows": ROWS}).encode(), b'data: "a "\n\n' * 100_000], ids=["rows", "events"]
)
def test_decoding_stops_once_the_call_is_over(monkeypatch, body):
    """The call ends after the last byte has arrived, or for a stream, inside one large chunk."""
    slices = len(body) // 65_536 + 1
    checks = iter(range(slices + 1 if body.startswith(b"{") else 3))

    def check(_):
        if next(checks, None) is None:
            raise Aborted

    monkeypatch.setattr(Scope, "check", check)
    with pytest.raises(Aborted):
        read_reply([body], content_type=None, max_bytes=10**8)


def test_large_json_is_the_same_in_steps(read):
    value = {"name": "stock", "pages": [{"rows": ROWS}, []], "more": None}
    answer = read(json.dumps(value, separators=(",", ":")))
    assert (answer.structured, answer.text) == (value, json.dumps(value))


@pytest.mark.parametrize(
    ("ending", "fault"),
    [
        ("", "ended"),
        (',"cut', "ended"),
        (",]", "not valid"),
        ("}", "not valid"),
        ("]]", "not valid"),
        ("," + "[" * 300, "deep"),
    ],
    ids=["cut", "cut string", "comma", "brace", "trailing", "deep"],
)
def test_large_json_has_the_faults_of_small_json(ending, fault):
    for count in (1, 600_000):
        with pytest.raises(ManagedAgentError, match=fault):
            parse_json("[" + "1," * count + "1" + ending)
