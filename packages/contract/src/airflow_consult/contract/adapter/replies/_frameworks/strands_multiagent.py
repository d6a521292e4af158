"""Strands graphs and swarms, whose nodes are agents or further graphs and swarms."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._frameworks import strands
from airflow_consult.contract.adapter.replies._json import Object, dig, objects, string
from airflow_consult.contract.adapter.replies._reasoning import joined, without_inline_reasoning
from airflow_consult.contract.adapter.replies._reprs import from_repr

_RESULT_REPR = "{'type': 'multiagent_result'"


def recognises(frame: Any) -> bool:
    return string(dig(frame, "type")).startswith("multiagent_") or _is_result(frame)


def read(frames: list[Any]) -> Answer:
    """Answer with the nodes that ran last; the earlier ones only fed them."""
    events: dict[str, list[Any]] = {}
    last: dict[str, None] = {}
    finished = False
    for frame in frames:
        if isinstance(frame, str) and frame.startswith(_RESULT_REPR):
            frame, finished = from_repr(frame), True
        if _is_result(result := dig(frame, "result") or frame):
            return _from_result(result)
        kind, node = dig(frame, "type"), string(dig(frame, "node_id"))
        if kind == "multiagent_node_stream":
            events.setdefault(node, []).append(frame.get("event"))
            last[node] = None
        elif kind == "multiagent_handoff":
            last.clear()
        elif kind == "multiagent_node_interrupt":
            raise failures.waiting()
        finished = finished or kind == "multiagent_result"
    if not finished:
        raise failures.cut_short()
    usage = total_usage(
        dig(event, "event", "metadata", "usage") for each in events.values() for event in each
    )
    return joined([_from_events(events[node]) for node in last]).of_run(usage)


def _is_result(value: Any) -> bool:
    return isinstance(value, dict) and "accumulated_usage" in value and isinstance(value.get("results"), dict)


def _from_events(events: list[Any]) -> Answer:
    return read(events) if recognises(events[0]) else strands.read(events)


def _from_result(result: Object) -> Answer:
    nodes = result["results"]
    if result.get("status") == "interrupted":
        raise failures.waiting()
    if result.get("status") != "completed":
        causes = [dig(node, "result") for node in nodes.values() if dig(node, "status") == "failed"]
        cause = dig(causes[-1], "message") or causes[-1] if causes else None
        raise failures.reported(cause or "Its graph or swarm did not complete")
    last = _last_nodes(result)
    answers = [_from_events([dig(nodes.get(name), "result")]) for name in last or nodes]
    if not last and len(answers) > 1:
        # to_dict() does not say which nodes fed others, so each is kept, under its name.
        answers = [
            Answer(f"{name}: {without_inline_reasoning(answer.text)}")
            for name, answer in zip(nodes, answers, strict=True)
        ]
    return joined(answers).of_run(total_usage([result["accumulated_usage"]]))


def _last_nodes(result: Object) -> list[str]:
    ran = list(result["results"])
    if isinstance(edges := result.get("edges"), list):
        links = [[string(node.get("node_id")) for node in objects(edge)] for edge in edges]
        feeders = {link[0] for link in links if link and link[-1] in result["results"]}
        if leaves := [name for name in ran if name not in feeders]:
            return leaves
    order = objects(result.get("node_history") or result.get("execution_order"))
    return [string(order[-1].get("node_id"))] if order else []
