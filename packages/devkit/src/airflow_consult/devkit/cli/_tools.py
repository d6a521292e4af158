"""``airflow-consult tools``: what each task of a Dag file lets a model reach."""

import asyncio
import collections
import json
import os
import sys
from pathlib import Path
from typing import Any

from airflow_consult.contract._client import describe
from airflow_consult.contract._compat.masker import masked
from airflow_consult.devkit import loopback
from airflow_consult.devkit.cli._airflow import from_airflow, quiet_airflow
from airflow_consult.devkit.cli._failures import Failure
from airflow_consult.devkit.cli._finding import body_of, sources_of
from airflow_consult.devkit.cli._offers import Listing, Offer, listing_of
from airflow_consult.devkit.cli._review import as_text


def show_tools(dag_file: Path, *, as_json: bool, verbose: bool) -> None:
    os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "false"
    with quiet_airflow(verbose=verbose) as console:
        tasks = [task for dag in _dags_in(dag_file) for task in dag.tasks]
        loopback.guard(allowed=lambda host: False)  # Listing runs the Dag's tool filters, which may connect.
        review = masked([asyncio.run(_review_of(task)) for task in tasks])
        if as_json:
            console.result(json.dumps(review, ensure_ascii=False, indent=2))
        else:
            console.report(as_text(review))


def _dags_in(dag_file: Path) -> list[Any]:
    sys.path.append(str(dag_file.parent))  # As Airflow does for its Dags folder.
    bag = from_airflow("DagBag")(str(dag_file), safe_mode=False)
    for error in bag.import_errors.values():
        raise Failure(f"Airflow cannot load {dag_file}:\n{_without_source(error, dag_file)}")
    if not bag.dags:
        raise Failure(f"{dag_file} defines no Dag. Give a Python file that Airflow can load Dags from.")
    return list(bag.dags.values())


def _without_source(traceback: str, dag_file: Path) -> str:
    """Keep the place in the Dag file and the error. The quoted lines of code may hold a secret."""
    lines = traceback.strip().splitlines()
    frames = [number for number, line in enumerate(lines) if line.startswith('  File "')]
    places = [lines[number].strip() for number in frames if dag_file.name in lines[number]]
    rest = lines[frames[-1] + 1 :] if frames else lines
    return "\n".join([*places[-1:], *(line for line in rest if not line.startswith("    "))])


async def _review_of(task: Any) -> dict[str, Any]:
    listings: dict[str, Listing] = collections.defaultdict(Listing)
    for found in sources_of(task):
        listings[found.where].add(await listing_of(found.source))
    return {
        "dag_id": task.dag_id,
        "task_id": task.task_id,
        "operator": task.operator_name,
        "mapped": hasattr(task, "partial_kwargs"),
        "has_body": body_of(task) is not None,
        "toolsets": [
            {
                "where": where,
                "tools": [_tool(offer) for offer in listing.offers],
                "notes": listing.all_notes(),
            }
            for where, listing in listings.items()
            if listing.offers or listing.notes
        ],
    }


def _tool(offer: Offer) -> dict[str, Any]:
    definition, reach = offer.definition, offer.reach
    return {
        "name": definition.name,
        "description": definition.description,
        "schema": definition.parameters_json_schema,
        "target": reach.target if reach else None,
        "members": _members(reach.client) if reach else [],
        "pinned": reach.pinned if reach else (),
        "withheld": dict(reach.withheld) if reach else {},
        "can_write": reach.can_write if reach else None,
        "approval": offer.approval,
    }


def _members(client: Any) -> list[str]:
    """Name a failover group's agents, in order."""
    return [
        name for member in getattr(client, "members", ()) for name in _members(member) or [describe(member)]
    ]
