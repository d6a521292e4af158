"""Formats the data of ``tools --json`` as text for a person to read."""

import json
import textwrap
from collections.abc import Iterator
from typing import Any

import click

_APPROVALS = {"all": "every call", "some": "when the author's function says so"}
_MARKS = {True: click.style(" (can write)", fg="red"), False: " (reads)", None: ""}


def as_text(tasks: list[dict[str, Any]]) -> str:
    blocks = ["\n".join(_task_lines(task)) for task in tasks if task["toolsets"]]
    if bare := [_name(task) for task in tasks if not task["toolsets"]]:
        blocks.append(f"No toolsets found in: {', '.join(bare)}")
    unseen = "Cannot see toolsets that are built or changed inside a task's body, or an operator's execute."
    if bodies := [_name(task) for task in tasks if task["has_body"]]:
        unseen += f"\nRead the body of: {', '.join(bodies)}"
    return "\n\n".join([*blocks, click.style(unseen, fg="yellow")])


def _name(task: dict[str, Any]) -> str:
    return f"{task['dag_id']}.{task['task_id']}"


def _task_lines(task: dict[str, Any]) -> Iterator[str]:
    yield f"{click.style(_name(task), bold=True)} ({task['operator']}{', mapped' if task['mapped'] else ''})"
    for toolset in task["toolsets"]:
        yield f"\n  From {toolset['where']}:"
        for tool in toolset["tools"]:
            yield f"\n    {click.style(tool['name'], bold=True, fg='cyan')}{_MARKS[tool['can_write']]}"
            yield from _tool_lines(tool)
        for note in toolset["notes"]:
            yield "\n" + click.style(textwrap.indent(note, "    "), fg="yellow")


def _tool_lines(tool: dict[str, Any]) -> Iterator[str]:
    if tool["description"]:
        yield _row("description", tool["description"])
    if tool["members"]:
        yield _row("calls", "\n  ".join(["a failover group of", *tool["members"]]))
    else:
        yield _row("calls", tool["target"] or "the author's own code")
    yield _row("model sets", "\n".join(_schema_lines(tool["schema"])) or "nothing")
    if tool["pinned"]:
        yield _row("pinned", ", ".join(tool["pinned"]))
    if tool["withheld"]:
        yield _row("withheld", "\n".join(f"{name}: {reason}" for name, reason in tool["withheld"].items()))
    if tool["approval"]:
        yield _row("approval", _APPROVALS[tool["approval"]])


def _schema_lines(schema: dict[str, Any]) -> Iterator[str]:
    for name, parameter in schema.get("properties", {}).items():
        shape = dict(parameter) if isinstance(parameter, dict) else {}
        description = shape.pop("description", None)
        yield f"{name}{' (required)' if name in schema.get('required', ()) else ''}: {_shape(shape)}"
        if description:
            yield textwrap.indent(description, "  ")
    if schema.get("additionalProperties"):
        yield "any other argument"
    for name, shape in schema.get("$defs", {}).items():
        yield f"where {name} is {_shape(shape)}"


def _shape(schema: dict[str, Any]) -> str:
    if list(schema) == ["type"] and isinstance(schema["type"], str):
        return schema["type"]
    return json.dumps(schema, ensure_ascii=False) if schema else "anything"


def _row(label: str, text: str) -> str:
    return f"      {click.style(f'{label:13}', dim=True)}{textwrap.indent(text, ' ' * 19).lstrip()}"
