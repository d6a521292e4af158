"""Works out what a toolset offers a model, by letting its real wrappers list the tools. No tool is called."""

import copy
import inspect
from collections import Counter
from dataclasses import dataclass, field, replace
from typing import Any

from pydantic_ai import RunContext, RunUsage, ToolDefinition
from pydantic_ai.capabilities import AbstractCapability
from pydantic_ai.models.test import TestModel
from pydantic_ai.toolsets import (
    AbstractToolset,
    ApprovalRequiredToolset,
    CombinedToolset,
    ExternalToolset,
    FilteredToolset,
    FunctionToolset,
    PreparedToolset,
    ToolsetTool,
    WrapperToolset,
)

from airflow_consult.toolsets import BaseManagedAgentToolset, HookToolset, ToolReach

_EVERY_CALL = [
    inspect.signature(maker).parameters["approval_required_func"].default
    for maker in (AbstractToolset.approval_required, ApprovalRequiredToolset)
]


@dataclass(frozen=True)
class Offer:
    """A tool as the model sees it, with what it calls and whether it needs approval.

    :param reach: ``None`` for a tool that is not from one of our toolsets.
    :param approval: Which calls wait for a person: ``"all"`` or ``"some"``.
    """

    tool: ToolsetTool[Any]
    reach: ToolReach | None = None
    approval: str | None = None

    @property
    def definition(self) -> ToolDefinition:
        return self.tool.tool_def


@dataclass
class Listing:
    """A toolset's offers.

    :param notes: What was left out, and what a run may change.
    """

    offers: list[Offer] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def add(self, other: "Listing") -> None:
        self.offers += other.offers
        self.notes += other.notes

    def all_notes(self) -> list[str]:
        """Return each note once, and one for each name that tools share."""
        names = Counter(offer.definition.name for offer in self.offers)
        clashes = [f"{n} tools are named {name}, which fails a run." for name, n in names.items() if n > 1]
        return list(dict.fromkeys([*self.notes, *clashes]))


async def listing_of(source: object) -> Listing:
    """List a toolset's tools. Where that would mean running or connecting first, add a note instead."""
    if isinstance(source, CombinedToolset):
        listing = Listing()
        for member in source.toolsets:
            listing.add(await listing_of(member))
        return listing
    if isinstance(source, WrapperToolset):
        return await _through(source, await listing_of(source.wrapped))
    if isinstance(source, HookToolset | BaseManagedAgentToolset):
        tools = await source.get_tools(_context())
        return Listing([Offer(tools[reach.name], reach) for reach in source.reach()])
    if getattr(type(source), "get_tools", None) in (FunctionToolset.get_tools, ExternalToolset.get_tools):
        return await _of_functions(source)
    name = getattr(source, "__name__", type(source).__name__)
    if isinstance(source, AbstractCapability):
        return Listing(notes=[f"Cannot see whether the capability {name} adds or changes tools."])
    return Listing(notes=[f"Cannot see the tools of {name}: they are known only when the task runs."])


async def _of_functions(toolset: Any) -> Listing:
    try:
        tools = (await toolset.get_tools(_context())).values()
    except Exception as error:
        return Listing(notes=[f"Cannot see the tools of {toolset.label} outside a run ({_brief(error)})."])
    return Listing(
        [Offer(tool, approval="all" if tool.tool_def.kind == "unapproved" else None) for tool in tools]
    )


async def _through(wrapper: WrapperToolset[Any], inner: Listing) -> Listing:
    """Apply one wrapper to what is inside it."""
    kind = type(wrapper).__name__
    twin = copy.copy(wrapper)
    twin.wrapped = _Listed(inner.offers)
    try:
        tools = (await twin.get_tools(_context())).values()
    except Exception as error:
        note = (
            f"Cannot see what a {kind} does outside a run ({_brief(error)}). Shown are the tools inside it."
        )
        return Listing(inner.offers, [*inner.notes, note])
    offers = [replace(tool.offer, tool=tool) if isinstance(tool, _Traced) else Offer(tool) for tool in tools]
    notes = inner.all_notes()
    kept = {tool.offer.definition.name for tool in tools if isinstance(tool, _Traced)}
    if dropped := [offer.definition.name for offer in inner.offers if offer.definition.name not in kept]:
        notes.append(f"Left out by a {kind}: {', '.join(dropped)}.")
    if isinstance(wrapper, FilteredToolset | PreparedToolset):
        notes.append(f"A {kind} decides again at each step. Shown is the first, with no deps.")
    if isinstance(wrapper, ApprovalRequiredToolset):
        always = wrapper.approval_required_func in _EVERY_CALL
        offers = [replace(offer, approval="all" if always else offer.approval or "some") for offer in offers]
    return Listing(offers, notes)


@dataclass(kw_only=True)
class _Traced(ToolsetTool[Any]):
    """Carries an offer through a wrapper, which copies each tool to rename or change it."""

    offer: Offer


class _Listed(AbstractToolset[Any]):
    """Stands in for a wrapper's contents."""

    id = None

    def __init__(self, offers: list[Offer]) -> None:
        self._offers = offers

    async def get_tools(self, ctx: RunContext[Any]) -> dict[str, ToolsetTool[Any]]:
        return {
            offer.definition.name: _Traced(
                toolset=self,
                tool_def=offer.definition,
                max_retries=offer.tool.max_retries,
                args_validator=offer.tool.args_validator,
                offer=offer,
            )
            for offer in self._offers
        }

    async def call_tool(self, *args: Any, **kwargs: Any) -> Any:
        raise RuntimeError("Tools are only being listed.")


def _context() -> RunContext[Any]:
    return RunContext(deps=None, model=TestModel(), usage=RunUsage())


def _brief(error: Exception) -> str:
    return f"{type(error).__name__}: {error}"
