"""How many recordings give the right answer, or an error in the right bucket, through the real hooks."""

import json
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from airflow_consult.contract import bucket_of
from airflow_consult.devkit.emulators import Reply
from benchmarks._clouds import AGENT_ENGINE, AGENTCORE, clouds
from benchmarks._contenders import Asker, both_agents
from benchmarks._harness import Plan
from benchmarks._report import Target, row

RECORDINGS = Path(__file__).parents[1] / "tests_integration" / "data" / "recordings"


def rows(plan: Plan) -> Iterator[str]:
    entries = json.loads((RECORDINGS / "index.json").read_bytes())
    _judge([entry for entry in entries if entry["expected"].keys() & {"text", "bucket"}])
    groups = {
        "All recordings": entries,
        "Those that are not streams": [entry for entry in entries if not _is_stream(entry)],
    }
    for title, group in groups.items():
        yield _score(f"{title}: answers", [entry for entry in group if "text" in entry["expected"]])
        yield _score(f"{title}: buckets", [entry for entry in group if "bucket" in entry["expected"]])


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
            body = (RECORDINGS / entry["body_file"]).read_bytes()
            cloud.script(Reply([body], entry["status"], entry["content_type"], entry.get("headers", {})))
            entry["right"] = {
                name: _outcome(ask, entry.get("options", {})) == entry["expected"]
                for name, ask in agents[cloud.conn_id].items()
            }


def _is_stream(entry: dict[str, Any]) -> bool:
    is_streamed = entry.get("request", {}).get("verb") == "streamQuery"
    return entry["status"] == 200 and (is_streamed or "event-stream" in entry["content_type"])


def _outcome(ask: Asker, options: dict[str, Any]) -> dict[str, str]:
    try:
        return {"text": ask(vendor_options=options)}
    except Exception as error:
        return {"bucket": bucket_of(error)}


def _score(work: str, entries: list[dict[str, Any]]) -> str:
    right = {name: sum(entry["right"][name] for entry in entries) for name in ("ours", "apache")}
    figures = {name: f"{count} of {len(entries)}" for name, count in right.items()}
    return row(work, figures, Target("all", lambda _: right["ours"] == len(entries)))
