"""Gets uv and nox on a machine that has only Python."""

import os
import subprocess
import sys
import venv
from importlib.util import find_spec
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
ENVIRONMENTS = ROOT / ".nox"


def run(*command: object) -> None:
    """Run a set-up step, and exit if it fails; it will have said why."""
    if status := subprocess.call([str(part) for part in command], stdout=sys.stderr):
        sys.exit(status)


def tools() -> Path:
    """Return the folder that holds ``uv`` and ``nox``, installing them the first time."""
    if sys.version_info < (3, 11):  # noqa: UP036
        sys.exit(f"This is Python {sys.version.split()[0]}. Run the script with Python 3.11 or later.")
    if os.name != "posix":
        sys.exit("Airflow does not run on Windows. Run the script under WSL 2.")
    import tomllib

    requirements = tomllib.loads((ROOT / "pyproject.toml").read_text())["dependency-groups"]["nox"]
    environment = ENVIRONMENTS / ".tools"
    stamp, wanted = environment / "stamp.txt", repr((sys.version, str(environment), requirements))
    if not stamp.exists() or stamp.read_text() != wanted:
        if find_spec("ensurepip") is None:
            sys.exit(
                f"{sys.executable} has no ensurepip, so it cannot make a virtual environment. "
                "On Debian or Ubuntu, run: sudo apt install python3-venv"
            )
        print("Installing uv and nox into .nox/ ...", file=sys.stderr)
        venv.create(environment, clear=True, symlinks=True, with_pip=True)
        run(environment / "bin" / "pip", "install", "--quiet", "--disable-pip-version-check", *requirements)
        stamp.write_text(wanted)
    return environment / "bin"
