"""How long past its deadline a call ends, wherever the platform stalls."""

import contextlib
import json
import os
import socket
import time
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

from airflow_consult.contract import ManagedAgentTimeout
from airflow_consult.devkit.emulators import Reply
from benchmarks._clouds import (
    A2A,
    AGENT_ENGINE,
    AGENTCORE,
    CORTEX,
    FOUNDRY,
    PROMPT,
    Cloud,
    Repeated,
    clouds,
    echo,
)
from benchmarks._contenders import Asker, both_agents, our_agent
from benchmarks._harness import Plan, WrongResult, check
from benchmarks._report import row, under

ANSWER = "Covered."
TARGET = under(0.25)


def rows(plan: Plan) -> Iterator[str]:
    deadline = plan.size(0.5, quick=0.15)
    stalls: dict[str, Callable[[Reply], Reply]] = {
        "No headers": Reply.stalled,
        "A stall in mid-body": Reply.stalled_midway,
        "A drip": partial(Reply.dripping, pause=deadline / 5),
    }

    def on_agentcore(stall: str, agents: dict[str, Asker]) -> str:
        contenders = {
            "ours": partial(_our_overshoot, agents["ours"], deadline),
            "apache": partial(_apaches_overshoot, agents["apache"], deadline),
        }
        return row(
            f"{stall}, {deadline} s deadline: AgentCore", plan.medians(contenders, 3, warm_up=False), TARGET
        )

    def at_worst(stall: str, agents: dict[str, Callable[[], Asker]]) -> str:
        worst = max(_our_overshoot(agent(), deadline) for agent in agents.values())
        return row(f"{stall}: the worst of {', '.join(agents)}", {"ours": worst}, TARGET)

    with clouds() as start, _port_that_never_accepts() as port:
        agentcore = start(AGENTCORE)
        engine, cortex, foundry = start(AGENT_ENGINE), start(CORTEX, auth="oauth"), start(FOUNDRY)
        others = [engine, cortex, foundry, start(A2A)]
        pair, ours = both_agents(agentcore), {cloud.vendor.name: our_agent(cloud) for cloud in others}
        for ask in (pair["ours"], *ours.values()):
            check(ask(), echo(PROMPT))

        unreachable = both_agents(_moved(agentcore, port))
        for ask in (pair["apache"], *unreachable.values()):
            with contextlib.suppress(
                Exception
            ):  # Apache builds a client for each timeout, before its clock starts.
                ask(timeout=deadline)
        yield on_agentcore("No connection", unreachable)
        yield at_worst(
            "No connection", {each.vendor.name: partial(our_agent, _moved(each, port)) for each in others}
        )

        for stall, spoil in stalls.items():
            for cloud in (agentcore, *others):
                cloud.script(spoil(cloud.reply("answer", ANSWER)))
            yield on_agentcore(stall, pair)
            yield at_worst(stall, {name: lambda ask=ask: ask for name, ask in ours.items()})

        yield from _while_decoding(plan, agentcore, pair["ours"])

        for cloud in others:
            cloud.echo_after(0)  # Now only the token can be what stalls.
        engine.set("overrides", {"token": Reply().stalled()})
        cortex.set("token_reply", Reply().stalled())
        foundry.set("entra.reply", Reply().stalled())
        yield at_worst(
            "No token", {each.vendor.name: partial(our_agent, each) for each in (engine, cortex, foundry)}
        )


def _while_decoding(plan: Plan, cloud: Cloud, ask: Asker) -> Iterator[str]:
    """Send at once, just before the deadline, more than can be decoded in what is left."""
    deadline = plan.size(3.0, quick=0.3)
    row_bytes, event = b'{"id":4411,"sku":"pear","n":3},' * 10_000, b'data: {"n":1,"sku":"pear"}\n\n' * 10_000
    replies = {
        "60 MB of JSON rows": Reply(Repeated(b"[", row_bytes, 60_000_000 // len(row_bytes), b"{}]")),
        "60 MB of events": Reply(
            Repeated(b"", event, 60_000_000 // len(event)), content_type="text/event-stream"
        ),
    }
    for what, reply in replies.items():
        cloud.script(reply.after(deadline * 2 / 3))
        overshoot = _our_overshoot(partial(ask, vendor_options={"max_response_bytes": 10**8}), deadline)
        yield row(f"{what} arrive after two thirds of {deadline} s", {"ours": overshoot}, TARGET)


def _our_overshoot(ask: Asker, deadline: float) -> float:
    outcome, overshoot = _past(ask, deadline)
    if not isinstance(outcome, ManagedAgentTimeout):
        raise WrongResult(f"expected a timeout, got {outcome!r}")
    return overshoot


def _apaches_overshoot(ask: Asker, deadline: float) -> float:
    outcome, overshoot = _past(ask, deadline)
    if outcome != ANSWER and "Timeout" not in type(outcome).__name__:  # It waits a drip out.
        raise WrongResult(f"expected a timeout or a late answer, got {outcome!r}")
    return overshoot


def _past(ask: Asker, deadline: float) -> tuple[str | Exception, float]:
    start = time.perf_counter()
    try:
        outcome: str | Exception = ask(timeout=deadline)
    except Exception as error:
        outcome = error
    overshoot = time.perf_counter() - start - deadline
    if overshoot < -0.01:
        raise WrongResult(f"the call ended {-overshoot:.2f} s before its deadline, with {outcome!r}")
    return outcome, max(overshoot, 0.0)


def _moved(cloud: Cloud, port: int) -> Cloud:
    conn_id = f"{cloud.conn_id}_moved"
    connection = json.dumps(cloud.connection).replace(f"127.0.0.1:{cloud.port}", f"127.0.0.1:{port}")
    os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"] = connection
    return replace(cloud, conn_id=conn_id)


@contextlib.contextmanager
def _port_that_never_accepts() -> Iterator[int]:
    """Listen with a full queue, so that Linux leaves further handshakes unanswered."""
    with (
        socket.create_server(("127.0.0.1", 0), backlog=0) as server,
        socket.create_connection(server.getsockname()),
    ):
        yield server.getsockname()[1]
