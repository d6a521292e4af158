"""``airflow-consult demo``: checks what the demo needs, runs it with its log hidden, and reports."""

import contextlib
import shutil
import tempfile
import traceback
from pathlib import Path

from airflow_consult.devkit import demo
from airflow_consult.devkit.cli._console import diverting_output
from airflow_consult.devkit.cli._failures import Failure, require


def run_demo(claim: str, model: str | None) -> None:
    require("The demo", "toolsets", "amazon", "google")
    home = Path(tempfile.mkdtemp(prefix="airflow-consult-demo-"))
    log = home / "airflow.log"
    with contextlib.ExitStack() as cleanup:
        cleanup.callback(shutil.rmtree, home, ignore_errors=True)
        demo.isolate(home, offline=model is None)
        if model is not None:
            _check_model(model)
        with diverting_output(log) as console:
            console.report(demo.introduction(model))
            try:
                with console.waiting("Running the Dag ..."):
                    run = demo.run(claim, model)
            except Exception as error:
                traceback.print_exc()
                cleanup.pop_all()
                raise Failure(
                    f"The demo failed with {type(error).__name__}: {error}\nAirflow's log is in {log}"
                ) from error
            console.report(demo.account_of(run))


def _check_model(name: str) -> None:
    from pydantic_ai.models import infer_model

    try:
        infer_model(name)
    except Exception as error:  # Each provider's SDK has errors of its own for a missing key.
        raise Failure(f"Cannot use the model {name!r}: {error}") from error
