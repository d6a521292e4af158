"""The commands and their options. Each imports its work when it runs, which keeps ``--help`` quick."""

import gc
import signal
from typing import Any

import click

from airflow_consult.devkit.cli._failures import ExitCode


class _Commands(click.Group):
    def invoke(self, ctx: click.Context) -> Any:
        # Being terminated unwinds as Ctrl-C does, so that sessions are released and files removed.
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        # Most of a command's time goes on imports, in which frequent collections find nothing.
        gc.set_threshold(1_000_000)
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            click.echo("Interrupted.", err=True)
            ctx.exit(ExitCode.INTERRUPTED)
        finally:
            gc.freeze()  # Spares the collections at exit.


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="airflow-consult-devkit", prog_name="airflow-consult")
def main() -> None:
    """Try cloud-hosted agents, and review what a Dag lets a model reach."""


@main.command()
@click.option(
    "--claim",
    type=click.Choice(["4411", "4412", "4413"]),
    default="4411",
    show_default=True,
    help="The claim to review.",
)
@click.option(
    "--model",
    metavar="PROVIDER:NAME",
    help="A real pydantic-ai model, such as openai:gpt-5, in place of the scripted one.",
)
def demo(claim: str, model: str | None) -> None:
    """Run an example Dag, with no cloud account.

    An agent reads a claim through a hook, consults a failover group whose primary is down, and decides.
    It runs on a throw-away Airflow, and leaves yours alone.
    """
    from airflow_consult.devkit.cli._demo import run_demo

    run_demo(claim, model)
