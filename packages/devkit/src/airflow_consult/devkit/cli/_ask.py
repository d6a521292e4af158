"""``airflow-consult ask``: one consultation through an Airflow connection."""

import json
import sys
from collections.abc import Mapping
from typing import Any

import click
from pydantic_core import to_jsonable_python

from airflow_consult.contract import (
    BoundManagedAgent,
    ManagedAgentError,
    ManagedAgentRequest,
    ManagedAgentResponse,
    bucket_of,
)
from airflow_consult.contract._compat.masker import masked
from airflow_consult.devkit.cli._airflow import from_airflow, quiet_airflow
from airflow_consult.devkit.cli._failures import ExitCode, Failure
from airflow_consult.devkit.cli._platforms import hook_class


def ask(
    conn_id: str,
    agent_id: str,
    prompt: str | None,
    *,
    timeout: float | None,
    session_id: str | None,
    options: Mapping[str, Any],
    as_json: bool,
    verbose: bool,
) -> None:
    try:
        request = ManagedAgentRequest(prompt=_prompt(prompt), session_id=session_id, timeout=timeout)
    except ValueError as error:
        raise Failure(str(error), ExitCode.USAGE) from None
    with quiet_airflow(verbose=verbose) as console:
        with console.waiting("Waiting for the agent ..."):
            response = _consult(_agent(conn_id.strip(), agent_id, options), request)
        if as_json:
            whole = to_jsonable_python(response, bytes_mode="base64", inf_nan_mode="null", fallback=str)
            console.result(json.dumps(masked(whole), ensure_ascii=False, indent=2))
            return
        console.result(masked(response.text))
        if response.session_id and response.session_id != session_id:
            console.remark(masked(f"To continue, add: --session-id {response.session_id}"))


def _prompt(argument: str | None) -> str:
    if argument not in (None, "-"):
        return argument
    if argument is None and sys.stdin.isatty():
        raise click.UsageError("Give the prompt as an argument, or on standard input.")
    try:
        with open(sys.stdin.fileno(), encoding="utf-8-sig", closefd=False) as stdin:
            return stdin.read().strip()
    except UnicodeDecodeError as error:
        raise ValueError(f"Standard input is not UTF-8 text: {error}. Convert it to UTF-8.") from None


def _agent(conn_id: str, agent_id: str, options: Mapping[str, Any]) -> BoundManagedAgent:
    from airflow.exceptions import AirflowNotFoundException  # type: ignore[attr-defined]

    try:
        connection = from_airflow("BaseHook").get_connection(conn_id)
    except AirflowNotFoundException:
        raise Failure(
            f"Airflow found no connection {conn_id!r}, so nothing was sent. Add it with `airflow connections "
            f"add`, or set AIRFLOW_CONN_{conn_id.upper()}. If it exists, check that `airflow connections "
            "get` can read it.",
            ExitCode.TERMINAL,
        ) from None
    hook = hook_class(conn_id, connection.conn_type)(conn_id)
    try:
        hook.check_agent_options(options)  # First, since an option named "agent" would be a TypeError.
        agent: BoundManagedAgent = hook.agent(agent_id, **options)
    except ValueError as error:
        raise Failure(str(error), ExitCode.USAGE) from None
    return agent


def _consult(agent: BoundManagedAgent, request: ManagedAgentRequest) -> ManagedAgentResponse:
    try:
        return agent.invoke(request)
    except ImportError:
        raise  # A broken installation is not an agent's error, so it exits with 1.
    except Exception as error:
        bucket = bucket_of(error)
        # Our own errors name the agent and the remedy.
        message = str(error)
        if not isinstance(error, ManagedAgentError):
            advice = "\nThis may pass. Try again, or check the connection's address." * (
                bucket == "transient"
            )
            message = f"{agent.ref}: {type(error).__name__}: {error}{advice}"
        raise Failure(message, ExitCode[bucket.upper()]) from None
