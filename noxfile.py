"""Every check, test run and build. ``python scripts/check.py --list`` shows them."""

import os
import re
import shutil
import sys
from collections.abc import Iterable, Sequence
from itertools import takewhile
from pathlib import Path

import nox

sys.path.insert(0, str(Path(__file__).parent))

from tooling.installer import Installer, uv
from tooling.matrix import CELLS, Cell, cells_of
from tooling.report import summary
from tooling.workspace import AIRFLOWS, GROUPS, PACKAGES, ROOT, Package, outside_dependencies, packages_for

nox.options.default_venv_backend = "uv"
nox.options.download_python = "never"
nox.options.sessions = ["lint", "types", "packaging(2.11)", "check", "report"]

NEWEST = AIRFLOWS["newest"]
IN_PARALLEL = "--numprocesses=2", "--dist=loadfile"


def on_airflow(*names: str) -> nox.param:
    """Give a session once for each Airflow, on any Python that it supports."""
    cases = [nox.param(AIRFLOWS[name].python, name, id=name) for name in names]
    return nox.parametrize("python,airflow", cases)


@nox.session(venv_backend="none")
def wheels(session: nox.Session) -> None:
    """Build each package's sdist, and from that the wheel that the other sessions install."""
    shutil.rmtree(_results(session), ignore_errors=True)
    uv("build", "--all-packages", "--no-sources", "--clear", "--out-dir", _dist(session))


@nox.session
def lint(session: nox.Session) -> None:
    """Run ruff and the import rules."""
    session.install(*GROUPS["lint"])
    session.run("ruff", "check", "--output-format=concise")
    session.run("ruff", "format", "--check")
    sources = os.pathsep.join(str(package.folder / "src") for package in PACKAGES.values())
    session.run("lint-imports", "--no-cache", env={"PYTHONPATH": sources})


@nox.session(python=NEWEST.python, requires=["wheels"])
def types(session: nox.Session) -> None:
    """Run strict mypy on the source, beside the newest Airflow."""
    everything = (package.with_every_extra for package in PACKAGES.values())
    _installer(session, "newest").install(*everything, *GROUPS["types"], *GROUPS["nox"])
    session.run("mypy", *session.posargs)


@nox.session(requires=["wheels"], tags=["matrix"])
@on_airflow("2.11", "newest")
def packaging(session: nox.Session, airflow: str) -> None:
    """Test what each wheel installs, with and without its extras."""
    _test_installs(session, airflow, "--ignore=tests_packaging/test_demo.py", "tests_packaging")


@nox.session(requires=["wheels"])
@on_airflow("2.11", "newest")
def check(session: nox.Session, airflow: str) -> None:
    """Run the tests on one Airflow 2 and one Airflow 3, with the Python at hand."""
    suites = ["integration", "docs"] if airflow == "newest" else ["integration"]
    _test(session, airflow, packages_for(AIRFLOWS[airflow]), suites)


@nox.session(requires=["wheels"], tags=["matrix"])
@nox.parametrize("python,cell", [nox.param(cell.python, cell, id=str(cell)) for cell in CELLS])
def tests(session: nox.Session, cell: Cell) -> None:
    """Run the tests in one cell of the matrix."""
    _test(session, cell.airflow, cell.packages, [] if cell.lowest else ["integration"], lowest=cell.lowest)


@nox.session(python=NEWEST.python, requires=["wheels"])
@nox.parametrize(
    "peer",
    [
        nox.param(path.parent, id=path.parent.name)
        for path in sorted(ROOT.glob("tests_peers/*/requirements.txt"))
    ],
)
def peers(session: nox.Session, peer: Path) -> None:
    """Test against a real agent framework or server."""
    source = "".join(path.read_text() for path in peer.rglob("*.py"))
    imported = set(re.findall(r"\bairflow_consult\.(\w+)", source))
    _install(session, "newest", [PACKAGES[name] for name in sorted(imported)], folders=[peer])
    _pytest(session, str(peer), *session.posargs)


@nox.session(requires=["wheels"])
@on_airflow("2.11", "3.1", "newest")
def deployment(session: nox.Session, airflow: str) -> None:
    """Test on a running scheduler, with workers and a triggerer."""
    _install(session, airflow, packages_for(AIRFLOWS[airflow]), folders=[ROOT / "tests_deployment"])
    _pytest(session, "tests_deployment", *session.posargs)


@nox.session(python=NEWEST.python, requires=["wheels"])
def demo(session: nox.Session) -> None:
    """Run the demo outside the checkout, from wheels and from git URLs, with pip and with uv."""
    _test_installs(session, "newest", "tests_packaging/test_demo.py")


@nox.session(python=NEWEST.python, requires=["wheels"])
def bench(session: nox.Session) -> None:
    """Measure ours, Apache's and the floor in one run."""
    _install(session, "newest", packages_for(NEWEST), folders=[ROOT / "benchmarks"])
    session.run("python", "-m", "benchmarks", *session.posargs)


@nox.session
def docs(session: nox.Session) -> None:
    """Build the manual into site/, or preview it with "-- serve"."""
    session.install(*GROUPS["docs"])
    session.run("mkdocs", *(session.posargs or ["build", "--strict"]))


@nox.session(venv_backend="micromamba|mamba|conda", venv_params=["--channel=conda-forge"])
def workflows(session: nox.Session) -> None:
    """Check the GitHub workflows with actionlint."""
    session.conda_install("actionlint", "shellcheck", channel="conda-forge")
    session.run("actionlint")


@nox.session(requires=["wheels"])
def release(session: nox.Session) -> None:
    """Do all that the tag NAME-vX.Y.Z does, short of uploading: "-s release -- amazon-v0.1.0"."""
    tags = {f"{package.name}-v{package.version}": package for package in PACKAGES.values()}
    tag = " ".join(session.posargs)
    if tag not in tags:
        session.error(f"{tag!r} names no package at its current version. Give one of: {', '.join(tags)}.")
    package = tags[tag]
    changelog = package.folder / "CHANGELOG.md"
    if f"## {package.version}" not in changelog.read_text().splitlines():
        session.error(f"{changelog} has no '## {package.version}' heading. Describe the release there.")

    upload = ROOT / "dist"
    shutil.rmtree(upload, ignore_errors=True)
    upload.mkdir()
    files = [
        shutil.copy(file, upload) for file in (package.sdist(_dist(session)), package.wheel(_dist(session)))
    ]
    session.install(*GROUPS["release"])
    session.run("twine", "check", "--strict", *files)

    session.notify("packaging(2.11)", ["-k", package.name])
    for cell in cells_of(package):
        session.notify(f"tests({cell})", [package.name])
    session.notify("report")


@nox.session(venv_backend="none", tags=["matrix"])
def report(session: nox.Session) -> None:
    """Print a table of the last run's test results."""
    print(summary(_results(session)), flush=True)


def _test(
    session: nox.Session,
    airflow: str,
    packages: Sequence[Package],
    suites: Sequence[str],
    *,
    lowest: bool = False,
) -> None:
    """Test the packages and ``tests_SUITE`` folders that the arguments start with, or else all of them."""
    folders = {package.name: package.folder / "tests" for package in packages}
    folders |= {suite: ROOT / f"tests_{suite}" for suite in suites}
    named = list(takewhile(lambda argument: not argument.startswith("-"), session.posargs))
    if unknown := set(named) - set(folders):
        session.error(f"This session does not test {', '.join(unknown)}. Choose from: {', '.join(folders)}.")
    chosen = {
        name: folder for name, folder in folders.items() if name in named or (not named and folder.exists())
    }

    suite_folders = [folder for name, folder in chosen.items() if name in suites]
    if not suite_folders:
        packages = [package for package in packages if package.name in chosen]
    _install(session, airflow, packages, folders=suite_folders, lowest=lowest)
    _pytest(session, *IN_PARALLEL, *map(str, chosen.values()), *session.posargs[len(named) :])


def _test_installs(session: nox.Session, airflow: str, *paths: str) -> None:
    _installer(session, airflow).install(PACKAGES["devkit"].with_every_extra, *GROUPS["test"], *GROUPS["nox"])
    options = f"--airflow={airflow}", f"--wheels={_dist(session)}", "--numprocesses=2"
    _pytest(session, *options, *paths, *session.posargs)


def _install(
    session: nox.Session,
    airflow: str,
    packages: Sequence[Package],
    *,
    folders: Iterable[Path],
    lowest: bool = False,
) -> None:
    """Install the packages and the devkit with every extra, and what their tests and ``folders`` need."""
    installer = _installer(session, airflow)
    with_contract = [*packages, PACKAGES["contract"]]
    installer.install(
        installer.airflow.requirement,
        *(package.with_every_extra for package in [*with_contract, PACKAGES["devkit"]]),
        *(line for package in packages for line in package.test_requirements),
        *(f"--requirements={file}" for folder in folders for file in folder.glob("requirements.txt")),
        *GROUPS["test"],
        pins=installer.lowest_pins(with_contract) if lowest else (),
    )
    names = {requirement.name for requirement in outside_dependencies(with_contract)}
    installed = sorted(installer.versions().items())
    session.log("Installed " + ", ".join(f"{name} {version}" for name, version in installed if name in names))


def _pytest(session: nox.Session, *arguments: str) -> None:
    junit = _results(session) / f"{session.name}.xml"
    session.run("python", "-m", "pytest", "--quiet", "-rfE", f"--junit-xml={junit}", *arguments)


def _installer(session: nox.Session, airflow: str) -> Installer:
    return Installer(session.env_dir.resolve(), _dist(session), AIRFLOWS[airflow])


def _dist(session: nox.Session) -> Path:
    return session.cache_dir.resolve() / "dist"


def _results(session: nox.Session) -> Path:
    return session.cache_dir.resolve() / "results"
