"""Turns each package's Airflow and Python versions into environments that the packages share."""

from collections.abc import Iterator
from dataclasses import dataclass

from tooling.workspace import AIRFLOWS, PACKAGES, Package


@dataclass(frozen=True, order=True)
class Cell:
    """One environment: an Airflow, a Python, and the newest or the lowest declared dependencies."""

    airflow: str
    python: str
    lowest: bool = False

    def __str__(self) -> str:
        return f"{self.airflow}-py{self.python}{'-lowest' if self.lowest else ''}"

    @property
    def packages(self) -> list[Package]:
        return [package for package in PACKAGES.values() if self in cells_of(package)]


def cells_of(package: Package) -> Iterator[Cell]:
    """Yield every Airflow on the oldest Python, and both far corners of the package's matrix."""
    oldest_python, *newer_pythons = package.pythons
    airflows = sorted(package.airflows, key=list(AIRFLOWS).index)
    yield Cell(airflows[0], oldest_python, lowest=True)
    for airflow in airflows:
        yield Cell(airflow, oldest_python)
    for python in newer_pythons:
        yield Cell(airflows[-1], python)


CELLS = sorted({cell for package in PACKAGES.values() for cell in cells_of(package)})
