"""Many consultations in one model step, beside Apache's toolset and beside raw threads.

Each round has a new hook, client and connections, as a task does.
"""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from airflow.providers.common.ai.toolsets.managed_agent import ManagedAgentToolset as ApachesToolset

from airflow_consult.toolsets import ManagedAgentToolset
from benchmarks._clouds import AGENTCORE, clouds, echo
from benchmarks._contenders import apaches_agent, our_agent
from benchmarks._harness import Job, Plan
from benchmarks._model import run_agent
from benchmarks._report import beats_apache, near_floor, row
from benchmarks.floors.agentcore import bare_call


def rows(plan: Plan) -> Iterator[str]:
    seconds = plan.size(0.5, quick=0.02)
    with clouds() as start:
        cloud = start(AGENTCORE)
        cloud.echo_after(seconds)
        ours = partial(_in_one_step, lambda: ManagedAgentToolset(our_agent(cloud).client, tool_name="ask"))
        apache = partial(_in_one_step, lambda: ApachesToolset(apaches_agent(cloud).client, tool_name="ask"))
        floor = partial(_in_raw_threads, lambda: bare_call(cloud.connection, cloud.agent_id))
        for count, repeats, askers, target in (
            (plan.size(64, quick=16), 3, {"ours": ours, "apache": apache, "floor": floor}, beats_apache(7)),
            (plan.size(256, quick=32), 5, {"ours": ours, "floor": floor}, near_floor(1.5)),
        ):
            prompts = [f"Claim {number}?" for number in range(count)]
            answers = list(map(echo, prompts))
            contenders = {name: Job(partial(ask, prompts), answers).seconds for name, ask in askers.items()}
            work = f"{count} consultations of {seconds} s in one model step, on new connections"
            yield row(work, plan.medians(contenders, repeats), target)


def _in_one_step(new_toolset: Callable[[], object], prompts: list[str]) -> list[str]:
    return run_agent([new_toolset()], [[("ask", {"prompt": prompt}) for prompt in prompts]])


def _in_raw_threads(new_client: Callable[[], Callable[[str], str]], prompts: list[str]) -> list[str]:
    with ThreadPoolExecutor(len(prompts)) as threads:
        return list(threads.map(new_client(), prompts))
