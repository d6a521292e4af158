"""How a command ends when it cannot do its job: a message, and an exit code that says why."""

import enum
from importlib.util import find_spec

import click


class ExitCode(enum.IntEnum):
    """``REJECTED``, ``TERMINAL`` and ``TRANSIENT`` match the three buckets of an agent's errors."""

    FAILED = 1
    USAGE = 2
    REJECTED = 3
    TERMINAL = 4
    TRANSIENT = 5
    INTERRUPTED = 130


class Failure(click.ClickException):
    """Shown on standard error, without a traceback."""

    def __init__(self, message: str, code: ExitCode = ExitCode.FAILED) -> None:
        super().__init__(message)
        self.exit_code = code  # type: ignore[misc]


def require(purpose: str, *packages: str) -> None:
    """Fail unless these packages of ours, such as ``"amazon"``, are installed."""
    if missing := [name for name in packages if find_spec(f"airflow_consult.{name}") is None]:
        names = " and ".join(f"airflow-consult-{name}" for name in missing)
        raise not_installed(purpose, names, *missing)


def not_installed(purpose: str, what: str, *folders: str) -> Failure:
    """Return the failure that says how to install ``what`` from these folders of ``packages``."""
    # By path, because an installer would look a bare name up in the index, where it is not ours.
    paths = " ".join(f"'./packages/{folder}'" for folder in ("contract", *folders))
    return Failure(f"{purpose} needs {what}. In a checkout of airflow-consult, run:\n  pip install {paths}")
