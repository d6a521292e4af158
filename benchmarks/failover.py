"""Twenty calls, one after another, to a group whose primary hangs."""

from collections.abc import Iterator
from functools import partial

from airflow.providers.common.ai.managed_agents.failover import FailoverManagedAgentClient as ApachesGroup

from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.devkit.emulators import Reply
from benchmarks._clouds import AGENTCORE, clouds, echo
from benchmarks._contenders import Asker, both_agents
from benchmarks._harness import Job, Plan, timers
from benchmarks._report import beats_apache, row

GROUPS = {"ours": FailoverManagedAgentClient, "apache": ApachesGroup}


def rows(plan: Plan) -> Iterator[str]:
    timeout = plan.size(1.0, quick=0.2)
    prompts = [f"Claim {number}?" for number in range(plan.size(20, quick=3))]
    with clouds() as start:
        primary = start(AGENTCORE)
        primaries, standbys = both_agents(primary), both_agents(start(AGENTCORE))
        for ask in (*primaries.values(), *standbys.values()):
            ask()
            ask(timeout=timeout)  # Apache builds a client for each timeout.

        def ask_all(side: str) -> list[str]:
            # A new group, which has yet to learn of the fault.
            group = GROUPS[side]([primaries[side].client, standbys[side].client])
            return [Asker(group, primaries[side].request_class)(each, timeout=timeout) for each in prompts]

        def past(fault: str) -> str:
            jobs = {side: Job(partial(ask_all, side), list(map(echo, prompts))) for side in GROUPS}
            figures = plan.medians(
                timers(jobs), 1, warm_up=False
            )  # It is nearly all waiting, so it barely varies.
            return row(f"{len(prompts)} calls past {fault}, {timeout:g} s timeout", figures, beats_apache(10))

        primary.script(Reply().stalled())
        yield past("a hung agent")
        primary.set("release_reply", Reply().stalled())
        yield past("a wholly hung endpoint")
