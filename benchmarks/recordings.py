"""How many recordings give the right answer, or an error in the right bucket, through the real hooks."""

import json
from collections.abc import Iterator
from itertools import chain
from pathlib import Path
from typing import Any

from airflow_consult.contract import bucket_of
from airflow_consult.devkit.emulators import Reply
from benchmarks._clouds import AGENT_ENGINE, AGENTCORE, clouds
from benchmarks._contenders import Asker, both_agents
from benchmarks._harness import Plan
from benchmarks._report import Target, row

DATA = Path(__file__).parents[1] / "tests_integration" / "data"
RECORDINGS = DATA / "recordings"


def rows(plan: Plan) -> Iterator[str]:
    entries = json.loads((RECORDINGS / "index.json").read_bytes())
    samples = {path.name: _samples(path) for path in sorted((DATA / "replies").glob("*.jsonl"))}
    scored = [entry for entry in entries if entry["expected"].keys() & {"text", "bucket"}]
    _judge([*scored, *chain(*samples.values())])
    groups = {
        "All recordings": entries,
        "Those that are not streams": [entry for entry in entries if not _is_stream(entry)],
    }
    for title, group in groups.items():
        yield _score(f"{title}: answers", [entry for entry in group if "text" in entry["expected"]])
        yield _score(f"{title}: buckets", [entry for entry in group if "bucket" in entry["expected"]])
    for name, group in samples.items():
        yield _score(f"replies/{name}", group)


def _samples(path: Path) -> list[dict[str, Any]]:
    return [{"vendor": "amazon", "status": 200, **json.loads(line)} for line in path.read_text().splitlines()]


def _judge(entries: list[dict[str, Any]]) -> None:
    """Note in each entry who got it right."""
    with clouds() as start:
        agentcore, adk, custom = (
            start(AGENTCORE),
            start(AGENT_ENGINE),
            start(AGENT_ENGINE, framework="custom"),
        )
        agents = {cloud.conn_id: both_agents(cloud) for cloud in (agentcore, adk, custom)}
        for entry in entries:
            # Platform errors go through `query`, which both sides can call.
            cloud = agentcore if entry["vendor"] == "amazon" else adk if _is_stream(entry) else custom
            body = (
                entry["body"].encode() if "body" in entry else (RECORDINGS / entry["body_file"]).read_bytes()
            )
            cloud.script(Reply([body], entry["status"], entry["content_type"], entry.get("headers", {})))
            entry["right"] = {
                name: entry["expected"] in _outcomes(ask, entry.get("options", {}))
                for name, ask in agents[cloud.conn_id].items()
            }


def _is_stream(entry: dict[str, Any]) -> bool:
    is_streamed = entry.get("request", {}).get("verb") == "streamQuery"
    return entry["status"] == 200 and (is_streamed or "event-stream" in entry["content_type"])


def _outcomes(ask: Asker, options: dict[str, Any]) -> list[dict[str, Any]]:
    """Return each way to state what the call gave."""
    try:
        text = ask(vendor_options=options)
    except Exception as error:
        return [{"bucket": bucket_of(error)}]
    try:
        return [{"text": text}, {"json": json.loads(text)}]
    except ValueError:
        return [{"text": text}]


def _score(work: str, entries: list[dict[str, Any]]) -> str:
    right = {name: sum(entry["right"][name] for entry in entries) for name in ("ours", "apache")}
    figures = {name: f"{count} of {len(entries)}" for name, count in right.items()}
    return row(work, figures, Target("all", lambda _: right["ours"] == len(entries)))
