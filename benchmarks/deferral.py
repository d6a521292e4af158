"""The rows for ``benchmarks.triggerer``, which also runs by itself."""

import contextlib
import io
import re
from collections.abc import Iterator

from benchmarks import triggerer
from benchmarks._harness import Plan
from benchmarks._report import memory, row, under


def rows(plan: Plan) -> Iterator[str]:
    count = plan.size(500, quick=20)
    triggerer.WAITING_SECONDS = plan.size(triggerer.WAITING_SECONDS, quick=1)
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        triggerer.main(count)
    figures = dict(re.findall(r"^(\D+?) +(-?[\d.]+)", printed.getvalue(), re.MULTILINE))
    work = f"{count} waiting consultations"
    stall, each = float(figures["Worst stall of the loop"]), float(figures["Memory for each of the others"])
    yield row(f"{work}: the loop's worst stall", {"ours": stall}, under(triggerer.TARGET_STALL_SECONDS))
    yield row(f"{work}: memory for each", {"ours": each * 1e3}, unit=memory)
