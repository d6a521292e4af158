"""What the workspace and its packages declare in their ``pyproject.toml`` files."""

import tomllib
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from packaging.requirements import Requirement

ROOT = Path(__file__).parents[2]
SUITES = ROOT / "tests_integration"


def _pyproject(folder: Path) -> dict[str, Any]:
    return tomllib.loads((folder / "pyproject.toml").read_text())


@dataclass(frozen=True)
class Airflow:
    """An Airflow release line, and what it takes to install a working one."""

    name: str
    version: str
    python: str
    constraints: Sequence[str] = ()
    without: Sequence[str] = ()
    as_of: str | None = None

    @property
    def requirement(self) -> str:
        return f"apache-airflow{self.version}"


class Package:
    """One folder of ``packages/``."""

    def __init__(self, folder: Path) -> None:
        pyproject = _pyproject(folder)
        project, matrix = pyproject["project"], pyproject["tool"]["airflow-consult"]
        self.folder = folder
        self.name = folder.name
        self.distribution: str = project["name"]
        self.version: str = project["version"]
        self.dependencies: list[str] = project["dependencies"]
        self.extras: Mapping[str, list[str]] = project.get("optional-dependencies", {})
        self.test_requirements: list[str] = pyproject.get("dependency-groups", {}).get("test", [])
        self.airflows: list[str] = matrix["airflow"]
        self.pythons: list[str] = matrix["python"]

    @property
    def with_every_extra(self) -> str:
        return f"{self.distribution}[{','.join(self.extras)}]"

    def wheel(self, dist: Path) -> Path:
        return dist / f"{self._file_stem}-py3-none-any.whl"

    def sdist(self, dist: Path) -> Path:
        return dist / f"{self._file_stem}.tar.gz"

    @property
    def _file_stem(self) -> str:
        return f"{self.distribution.replace('-', '_')}-{self.version}"


_WORKSPACE = _pyproject(ROOT)
GROUPS: Mapping[str, list[str]] = _WORKSPACE["dependency-groups"]
AIRFLOWS = {
    name: Airflow(name, **{key.replace("-", "_"): value for key, value in table.items()})
    for name, table in _WORKSPACE["tool"]["airflow-consult"]["airflow"].items()
}
PACKAGES = {path.parent.name: Package(path.parent) for path in sorted(ROOT.glob("packages/*/pyproject.toml"))}


def packages_for(airflow: Airflow) -> list[Package]:
    return [package for package in PACKAGES.values() if airflow.name in package.airflows]


def outside_dependencies(packages: Iterable[Package]) -> list[Requirement]:
    """Return what these packages, with every extra, declare that they need from other projects."""
    ours = {package.distribution for package in PACKAGES.values()}
    declared = (
        Requirement(line)
        for package in packages
        for lines in (package.dependencies, *package.extras.values())
        for line in lines
    )
    return [requirement for requirement in declared if requirement.name not in ours]
