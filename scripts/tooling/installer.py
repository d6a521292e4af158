"""Installs the built wheels, beside a chosen Airflow, into a virtual environment."""

import shlex
import subprocess
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from importlib.metadata import distributions
from pathlib import Path

from nox.command import CommandFailed
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name
from uv import find_uv_bin

from tooling.workspace import PACKAGES, Airflow, Package, outside_dependencies, packages_for


def uv(*arguments: str | Path, stdin: str | None = None) -> str:
    """Run uv and return what it prints. Its errors go straight to standard error."""
    command = [find_uv_bin(), "--no-python-downloads", "--quiet", *arguments]
    finished = subprocess.run(command, input=stdin, stdout=subprocess.PIPE, text=True)
    if finished.returncode:
        raise CommandFailed(shlex.join(map(str, command)))
    return finished.stdout


@dataclass(frozen=True)
class Installer:
    """Installs into ``venv``, taking our packages from the wheels in ``dist``."""

    venv: Path
    dist: Path
    airflow: Airflow

    def install(self, *requirements: str, pins: Sequence[str] = ()) -> None:
        """Install ``requirements``. Airflow is among them only if one of them needs it."""
        if self.airflow.as_of:
            # uv then keeps these versions, except where the requirements need later ones.
            self._pip("install", "--exclude-newer", self.airflow.as_of, self.airflow.requirement)
        self._pip("install", *self._limits(pins), *requirements)

    def lowest_pins(self, packages: Sequence[Package]) -> list[str]:
        """Pin each dependency that the packages declare to the lowest version that the others allow."""
        requirements = outside_dependencies(packages)
        lines = "\n".join([*(package.with_every_extra for package in packages), *map(str, requirements)])
        options = "--resolution=lowest-direct", "--no-annotate", "--no-header"
        resolved = self._pip("compile", *options, *self._limits(), "-", stdin=lines).splitlines()
        names = {canonicalize_name(requirement.name) for requirement in requirements}
        return [pin for pin in resolved if Requirement(pin).name in names]

    def versions(self) -> dict[str, str]:
        """Return the version of everything installed, by normalized name."""
        folders = [str(folder) for folder in self.venv.glob("lib/*/site-packages")]
        return {canonicalize_name(found.name): found.version for found in distributions(path=folders)}

    def _limits(self, pins: Sequence[str] = ()) -> list[str]:
        # A constraint with a URL installs nothing, but keeps uv from looking that name up in the index.
        wheels = [f"{each.distribution} @ {each.wheel(self.dist).as_uri()}" for each in PACKAGES.values()]
        supported = packages_for(self.airflow)
        unsupported = [each.distribution for each in PACKAGES.values() if each not in supported]
        return [
            self._listing(
                "constraints", [self.airflow.requirement, *self.airflow.constraints, *wheels, *pins]
            ),
            self._listing("excludes", [*self.airflow.without, *unsupported]),
        ]

    def _listing(self, option: str, lines: Iterable[str]) -> str:
        path = self.venv / f"{option}.txt"
        path.write_text("\n".join(lines))
        return f"--{option}={path}"

    def _pip(self, command: str, *arguments: str, stdin: str | None = None) -> str:
        return uv("pip", command, "--python", self.venv / "bin" / "python", *arguments, stdin=stdin)
