"""Every recorded reply gives its answer, or an error in its bucket, after crossing gRPC."""

import json
from pathlib import Path

import pytest

from airflow_consult.contract import bucket_of
from airflow_consult.devkit.emulators import Reply

RECORDINGS = Path(__file__).parents[3] / "tests_integration" / "data" / "recordings"
ENTRIES = {
    entry["name"]: entry
    for entry in json.loads((RECORDINGS / "index.json").read_bytes())
    if entry["vendor"] == "google"
}


def reply(name):
    entry = ENTRIES[name]
    body = (RECORDINGS / entry["body_file"]).read_bytes()
    return Reply([body], entry["status"], entry["content_type"]).in_pieces(50)


@pytest.mark.parametrize(
    "name", [name for name, entry in ENTRIES.items() if entry["expected"].keys() & {"text", "bucket"}]
)
def test_recording(start, ask, name):
    emulator = start(framework="custom" if ENTRIES[name]["request"]["verb"] == "query" else "google-adk")
    emulator.script(reply(name))
    try:
        outcome = {"text": ask().text}
    except Exception as error:
        outcome = {"bucket": bucket_of(error)}
    assert outcome == ENTRIES[name]["expected"]
    assert len(emulator.invocations) == 1
    assert not emulator.open_sessions


def test_numbers(start, ask):
    """The platform carries a double, so a number past 2**53 stays a float and does not pass for exact."""
    start(framework="custom").script(reply("custom_numbers"))
    assert ask().text == '{"big": 9007199254740992.0, "claim": 4411, "note": "Café 承認"}'


def test_session_replies(emulator, ask, caplog):
    emulator.overrides["async_create_session"] = reply("adk_create_session")
    emulator.overrides["async_stream_query"] = reply("adk_plain")
    emulator.overrides["async_delete_session"] = reply("adk_delete_session")
    assert ask().text == ENTRIES["adk_plain"]["expected"]["text"]
    assert [call.arguments["session_id"] for call in emulator.calls[-2:]] == ["conv-1", "conv-1"]
    assert "Could not release" not in caplog.text
