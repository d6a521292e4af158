"""What one call costs over the same requests made with the bare SDK, once everything is connected."""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from benchmarks._clouds import A2A, AGENT_ENGINE, AGENTCORE, CORTEX, FOUNDRY, PROMPT, Cloud, clouds, echo
from benchmarks._contenders import both_agents, our_agent
from benchmarks._harness import Job, Plan
from benchmarks._report import Target, row, seconds
from benchmarks.floors import a2a, agent_engine, agentcore, cortex, foundry

ALLOWANCE = 0.0005
SESSION = "a-conversation-that-the-caller-named"


def rows(plan: Plan) -> Iterator[str]:
    def compared(
        work: str, cloud: Cloud, bare_call: Callable[..., Any], apache: bool = False, **fields: str
    ) -> str:
        askers: dict[str, Any] = both_agents(cloud) if apache else {"ours": our_agent(cloud)}
        askers["floor"] = bare_call(cloud.connection, cloud.agent_id)
        contenders = {
            name: Job(partial(ask, PROMPT, **fields), echo(PROMPT)).seconds for name, ask in askers.items()
        }
        figures = plan.medians(contenders, 100 if cloud.vendor == A2A else 400)
        over = figures["ours"] - figures["floor"]
        target = Target(
            f"under {seconds(ALLOWANCE)} over the floor (is {over * 1e6:+,.0f} µs)",
            lambda _: over < ALLOWANCE,
        )
        return row(work, figures, target)

    with clouds() as start:
        runtime, custom = start(AGENTCORE), start(AGENT_ENGINE, framework="custom")
        yield compared(
            "AgentCore, in a named session", runtime, agentcore.bare_call, apache=True, session_id=SESSION
        )
        yield compared(
            "AgentCore, one-off (Apache does not stop the session)", runtime, agentcore.bare_call, apache=True
        )
        yield compared("Agent Engine, a `query` agent", custom, agent_engine.bare_query_call, apache=True)
        yield compared("Agent Engine, an ADK agent", start(AGENT_ENGINE), agent_engine.bare_call)
        yield compared("Cortex", start(CORTEX), cortex.bare_call)
        yield compared("Foundry", start(FOUNDRY), foundry.bare_call)
        yield compared("A2A, with one pause before a poll", start(A2A), a2a.bare_call)
