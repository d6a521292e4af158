"""Sums up the JUnit files of a run: a row for each session, a column for each package or suite."""

from collections import Counter, defaultdict
from pathlib import Path
from xml.etree import ElementTree

_OUTCOMES = {"failure": "failed", "error": "failed", "skipped": "skipped"}


def summary(results: Path) -> str:
    """Return a table of ``results/SESSION.xml``, and a closing line with the totals."""
    counts: defaultdict[tuple[str, str], Counter[str]] = defaultdict(Counter)
    for file in sorted(results.glob("*.xml")):
        for case in ElementTree.parse(file).iter("testcase"):
            outcome = next((_OUTCOMES[part.tag] for part in case if part.tag in _OUTCOMES), "passed")
            counts[file.stem, _suite(case)][outcome] += 1

    sessions = sorted({session for session, _ in counts})
    suites = sorted({suite for _, suite in counts})
    rows = [["passed (skipped)", *suites]]
    rows += [[session, *(_entry(counts[session, suite]) for suite in suites)] for session in sessions]
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    table = "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    total = sum(counts.values(), Counter[str]())
    return f"{table}\n\n{total['passed']} passed, {total['failed']} failed, {total['skipped']} skipped"


def _suite(case: ElementTree.Element) -> str:
    # A module that could not be collected has its dotted path as the name, and no class name.
    dotted_path = case.get("classname") or case.attrib["name"]
    return dotted_path.removeprefix("packages.").removeprefix("tests_integration.").partition(".")[0]


def _entry(count: Counter[str]) -> str:
    if count["failed"]:
        return f"{count['failed']} FAILED"
    if count["skipped"]:
        return f"{count['passed']} ({count['skipped']})"
    return str(count["passed"] or "-")
