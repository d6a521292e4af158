"""Every recorded reply gives its exact answer, or an error in its bucket."""

import json
from pathlib import Path

import pytest

from airflow_consult.contract._errors import ManagedAgentError, bucket_of
from airflow_consult.contract.adapter.replies import read_reply

RECORDINGS = Path(__file__).parents[4] / "tests_data" / "recordings"
REPLIES = [
    entry
    for entry in json.loads((RECORDINGS / "index.json").read_bytes())
    if entry["status"] == 200 and entry["expected"].keys() & {"text", "json", "bucket"}
]


@pytest.mark.parametrize("entry", REPLIES, ids=lambda entry: entry["body_file"])
def test_recording(entry):
    body = (RECORDINGS / entry["body_file"]).read_bytes()
    try:
        answer = read_reply([body], content_type=entry["content_type"], max_bytes=10**6, **entry.get("options", {}))
    except ManagedAgentError as error:
        assert {"bucket": bucket_of(error)} == entry["expected"]
    else:
        assert entry["expected"] in ({"text": answer.text}, {"json": answer.structured})
