"""Tells what happened in a run, from the agent's messages and the emulators' records."""

import json
import textwrap
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

import click

from airflow_consult.devkit.demo._embedded import DAG_FILE, Run

if TYPE_CHECKING:
    from airflow_consult.devkit.demo._clouds import Visit

_WIDTH = 80
_LABEL_WIDTH = 14
_RESULT_KINDS = ("tool-return", "retry-prompt")


def introduction(model: str | None) -> str:
    """Say what is real and what is not."""
    caller = f"is {model}" if model else "is scripted; --model takes a real one"
    return (
        f"{click.style('An agent in an Airflow task reviews an insurance claim.', bold=True)}\n"
        "Airflow, the hooks and the SDKs are real; AWS and Google Cloud are emulated.\n"
        f"The calling model {caller}.\n"
    )


def account_of(run: Run) -> str:
    """Return the run's steps, its decision and how it ended."""
    steps = [*_tool_calls(run), _decision(run)]
    return "\n".join(
        [
            *(f"{number}. {step}\n" for number, step in enumerate(steps, 1)),
            f"Dag {run.dag_id}: {run.state} on Airflow {run.airflow_version}, "
            f"with {run.open_sessions or 'no'} session{'s' * (run.open_sessions != 1)} left open.",
            "Claims 4411, 4412 and 4413 end differently; choose one with --claim.",
            f"Read the Dag: {DAG_FILE}",
        ]
    )


def _tool_calls(run: Run) -> Iterator[str]:
    parts = [part for message in json.loads(run.messages) for part in message["parts"]]
    results = {part["tool_call_id"]: part for part in parts if part["part_kind"] in _RESULT_KINDS}
    visits = list(run.visits)
    for call in parts:
        # The decision arrives as a call of the tool final_result, and is printed separately.
        if call["part_kind"] != "tool-call" or call["tool_name"] == "final_result":
            continue
        arguments, result = _decoded(call["args"]), results[call["tool_call_id"]]
        lines = [f"The model calls {click.style(call['tool_name'], bold=True)}"]
        if isinstance(arguments, dict):
            lines += [_row(name, str(value)) for name, value in arguments.items()]
        if result.get("outcome") == "success":
            lines += _platforms_asked(arguments.get("prompt"), visits)
            lines.append(_row("result", str(_decoded(result["content"]))))
        else:
            lines.append(_row("refused", str(result["content"]), "red"))
        yield "\n".join(lines)


def _platforms_asked(prompt: str | None, visits: "list[Visit]") -> Iterator[str]:
    """Describe each platform that was asked this prompt, and remove those entries from ``visits``."""
    for visit in [visit for visit in visits if visit.prompt == prompt]:
        visits.remove(visit)
        if visit.status == 200:
            yield _row(visit.platform, "answered", "green")
            return
        yield _row(visit.platform, f"failed with HTTP {visit.status}, so the group failed over", "red")


def _decision(run: Run) -> str:
    verdict, payout = run.decision["verdict"], run.decision["payout"]
    verdict = click.style(f"{verdict}, and pay ${payout:,}" if payout else verdict, bold=True)
    return f"The model decides: {verdict}\n{_row('reason', run.decision['reason'])}"


def _decoded(value: Any) -> Any:
    """Decode the value if it is JSON text, as a tool's arguments and its result may be."""
    try:
        return json.loads(value)
    except (TypeError, ValueError):
        return value


def _row(label: str, text: str, colour: str | None = None) -> str:
    margin = " " * (3 + _LABEL_WIDTH)
    wrapped = textwrap.fill(text, _WIDTH, initial_indent=margin, subsequent_indent=margin).lstrip()
    styled = click.style(wrapped, fg=colour) if colour else wrapped
    return f"   {click.style(label.ljust(_LABEL_WIDTH), dim=True)}{styled}"
