"""``reply_format`` turns the guessing off, and another package can add a reader."""

import json
import subprocess
import sys

import pytest

from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter.replies import check_reply_format, read_frames, read_value

READER = """
from airflow_consult.contract.adapter.replies import Answer

class Reader:
    @staticmethod
    def recognises(frame):
        return "haiku" in frame

    def see(self, frame):
        self.last = frame

    def answer(self):
        return Answer(self.last["haiku"])
"""
USER = """
from airflow_consult.contract.adapter.replies import read_value

reply = {"haiku": "Frog", "jsonrpc": "2.0", "result": "Ours"}
print(*(read_value(reply, reply_format=name).text for name in (None, "haiku", "mcp")))
"""


@pytest.mark.parametrize(
    "value",
    [
        {"status": "failed", "reason": "Pads worn"},
        {"result": "Covered."},
        [{"role": "system", "content": "Be brief."}],
    ],
)
def test_json_is_taken_whole(read, value):
    for answer in (read(json.dumps(value), reply_format="json"), read_value(value, reply_format="json")):
        assert (json.loads(answer.text), answer.structured) == (value, value)


def test_json_goes_with_text_key():
    verdict = {"status": "failed", "reason": "Pads worn"}
    assert read_value(verdict, reply_format="json", text_key="reason").text == "Pads worn"


def test_the_frames_of_a_stream_are_a_list_of_json():
    frames = [{"delta": "a"}, {"error": "b"}]
    assert read_frames(frames, reply_format="json").structured == frames


@pytest.mark.parametrize(
    "text", ['{"error": "Line 3."}', "<think>Hm</think> Yes", 'data: "a"\n\ndata: "b"\n\n']
)
def test_text_is_taken_as_it_stands(read, text):
    assert read(text, "text/plain", reply_format="text").text == text
    assert read_frames([text[:4], text[4:]], reply_format="text").text == text


@pytest.mark.parametrize(("body", "reply_format"), [("Covered.", "json"), ('{"result": "Covered."}', "adk")])
def test_a_reply_in_another_format_is_an_error(read, body, reply_format):
    with pytest.raises(ManagedAgentInvocationError, match=f"(?i){reply_format}"):
        read(body, reply_format=reply_format)


def test_an_unknown_name_is_refused_with_the_known_ones():
    with pytest.raises(ValueError, match=r"'json', 'text', 'a2a'.*not 'yaml'"):
        check_reply_format("yaml")


def test_an_installed_reader_is_asked_first_and_can_be_named(tmp_path):
    (tmp_path / "haiku.py").write_text(READER)
    (tmp_path / "haiku-1.dist-info").mkdir()
    (tmp_path / "haiku-1.dist-info" / "METADATA").write_text("Name: haiku\nVersion: 1\n")
    (tmp_path / "haiku-1.dist-info" / "entry_points.txt").write_text(
        "[airflow_consult.reply_readers]\nhaiku = haiku:Reader\n"
    )
    printed = subprocess.check_output([sys.executable, "-c", USER], cwd=tmp_path, text=True)
    assert printed.split() == ["Frog", "Frog", "Ours"]
