"""The recorded replies, and ways to read a reply and to state what came of it."""

import json
from pathlib import Path
from types import SimpleNamespace

import pytest

from airflow_consult.contract import ManagedAgentError, bucket_of
from airflow_consult.contract.adapter.replies import read_reply

DATA = Path(__file__).parents[4] / "tests_integration" / "data"
RECORDINGS = DATA / "recordings"
ENTRIES = {
    entry["body_file"]: entry
    for entry in json.loads((RECORDINGS / "index.json").read_bytes())
    if entry["status"] == 200 and entry["expected"].keys() & {"text", "json", "bucket"}
}
SAMPLES = {
    entry["name"]: entry
    for path in sorted((DATA / "replies").glob("*.jsonl"))
    for entry in map(json.loads, path.read_text().splitlines())
    if "missed" not in entry
}


def is_data(entry):
    return "json" in entry["expected"] or entry["name"].startswith("probe_")


@pytest.fixture(params=SAMPLES)
def sample(request):
    """Each reply of the vendors' samples and of other frameworks, and each datum that resembles one."""
    return SimpleNamespace(**SAMPLES[request.param])


@pytest.fixture(params=[name for name, entry in SAMPLES.items() if not is_data(entry)])
def run(request):
    """Each sample whose keys belong to a framework, and not to the answer."""
    return SimpleNamespace(**SAMPLES[request.param])


@pytest.fixture(params=ENTRIES)
def recording(request):
    """Each recorded reply of status 200, or those whose files a test names through ``indirect``."""
    entry = ENTRIES[request.param]
    body = (RECORDINGS / request.param).read_bytes()
    lines = [line.removeprefix(b"data: ") for line in body.splitlines() if line]
    frames = [body.decode()] if request.param.endswith(".txt") else list(map(json.loads, lines))
    return SimpleNamespace(**{"options": {}, **entry}, body=body, frames=frames)


@pytest.fixture(scope="session")
def outcome():
    """Give the text that a reading returns, or the bucket of its error in angle brackets."""

    def of(read, *args, **options):
        try:
            return read(*args, **options).text
        except ManagedAgentError as error:
            return f"<{bucket_of(error)}>"

    return of


@pytest.fixture(scope="session")
def read():
    """Read a body that arrives in one chunk."""

    def whole(body, content_type="application/json", **options):
        encoded = body.encode() if isinstance(body, str) else body
        return read_reply([encoded], content_type=content_type, max_bytes=10**8, **options)

    return whole
