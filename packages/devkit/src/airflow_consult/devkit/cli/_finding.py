"""Finds the toolsets that a task was given, without running it."""

import inspect
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

from pydantic_ai import Agent, Tool
from pydantic_ai.capabilities import AbstractCapability, Toolset
from pydantic_ai.toolsets import AbstractToolset, FunctionToolset

_TOOL_ARGUMENTS = ("toolsets", "tools", "capabilities")


@dataclass(frozen=True)
class Found:
    """A source of tools.

    :param where: How the task holds it.
    :param source: A toolset, or else something that gives tools only when the task runs.
    """

    where: str
    source: object


def sources_of(task: Any) -> Iterator[Found]:
    """Yield the toolsets in the task's arguments, mapped or not, and those that its function refers to."""
    arguments = getattr(task, "partial_kwargs", None) or vars(task)
    for name, value in arguments.items():
        if not name.endswith("__init_kwargs"):  # Airflow's second record of the same arguments.
            yield from _in_argument(name, value, where=name.lstrip("_"))
    for attribute in ("expand_input", "op_kwargs_expand_input"):
        yield from _in_expansion(getattr(getattr(task, attribute, None), "value", None))
    if function := body_of(task):
        for name, value in _named_by(function, {}).items():
            yield from _within(value, f"{name}, named in the task's body", set())


def body_of(task: Any) -> Any:
    """Return the author's function that the task runs, if it runs one."""
    return getattr(task, "python_callable", None) or getattr(task, "partial_kwargs", {}).get(
        "python_callable"
    )


def _in_expansion(expansion: object) -> Iterator[Found]:
    if isinstance(expansion, Mapping):  # expand(name=[...])
        for name, values in expansion.items():
            if not isinstance(values, list | tuple):
                yield from _in_argument(name, values, where=f"{name}, expanded")
                continue
            for position, value in enumerate(values):
                yield from _in_argument(name, value, where=f"{name}, expanded from value {position}")
    elif isinstance(expansion, list | tuple):  # expand_kwargs([{...}])
        for position, arguments in enumerate(expansion):
            yield from _within(arguments, f"expand_kwargs, value {position}", set())


def _in_argument(name: object, value: object, *, where: str, seen: set[int] | None = None) -> Iterator[Found]:
    """Yield every item of an argument that is meant for tools. Search any other argument for toolsets."""
    if name not in _TOOL_ARGUMENTS:
        yield from _within(value, where, set() if seen is None else seen)
        return
    for item in value if isinstance(value, list | tuple) else [value]:
        if isinstance(item, Tool) or (name == "tools" and inspect.isfunction(item)):
            yield Found(where, FunctionToolset([item]))
        elif not isinstance(item, str | int | float | dict | None):  # Some operators keep plain data here.
            yield Found(where, item.toolset if isinstance(item, Toolset) else item)


def _within(value: object, where: str, seen: set[int]) -> Iterator[Found]:
    if id(value) in seen:
        return
    # Not isinstance(): it reads __class__, which makes Airflow's lazy values fetch their data.
    kind = type(value)
    if issubclass(kind, AbstractToolset | AbstractCapability | Tool):
        yield from _in_argument("toolsets", value, where=where)
    elif issubclass(kind, Agent):
        yield from _in_argument("toolsets", list(value.toolsets), where=where)  # type: ignore[attr-defined]
    elif kind in (dict, list, tuple):
        seen.add(id(value))
        for name, item in value.items() if kind is dict else enumerate(value):  # type: ignore[attr-defined, arg-type]
            yield from _in_argument(name, item, where=where, seen=seen)


def _named_by(function: Any, named: dict[str, object]) -> dict[str, object]:
    """Add the globals and closure variables that a function uses, following its helpers in the same file."""
    function = inspect.unwrap(function)
    if not inspect.isfunction(function):
        return named
    outer = {
        name: function.__globals__[name] for name in _names(function.__code__) if name in function.__globals__
    }
    for name, value in (outer | dict(inspect.getclosurevars(function).nonlocals)).items():
        if name not in named:
            named[name] = value
            if inspect.isfunction(value) and value.__globals__ is function.__globals__:
                _named_by(value, named)
    return named


def _names(code: CodeType) -> Iterator[str]:
    yield from code.co_names
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _names(constant)
