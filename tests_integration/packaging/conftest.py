"""Fresh environments, and the means to run programs in them."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

from airflow_consult.devkit import loopback
from tooling.installer import Installer, uv
from tooling.workspace import AIRFLOWS

PROBES = Path(__file__).parent / "probes"
# The devkit is not installed there, so each process runs the guard's file as it starts.
GUARD = f"import runpy; runpy.run_path({loopback.__file__!r})['guard']()"


def pytest_addoption(parser):
    parser.addoption("--airflow", choices=list(AIRFLOWS), required=True, help="the Airflow to install")
    parser.addoption("--wheels", type=Path, required=True, help="the folder of built wheels and sdists")


class Environment(Installer):
    def run(self, program, *arguments, env=()):
        """Run one of the environment's programs outside the checkout, and return the finished process."""
        variables = {
            **os.environ,
            "PATH": f"{self.venv / 'bin'}{os.pathsep}{os.environ['PATH']}",
            "VIRTUAL_ENV": str(self.venv),
            "AIRFLOW_HOME": str(self.venv / "airflow-home"),
            "AIRFLOW__LOGGING__LOGGING_LEVEL": "ERROR",
            "PYTHONPYCACHEPREFIX": str(self.venv.with_name("bytecode")),
            **dict(env),
        }
        command = [self.venv / "bin" / program, *arguments]
        return subprocess.run(command, env=variables, cwd=self.venv, capture_output=True, text=True)

    def output(self, program, *arguments, env=()):
        """Return the standard output of a program that must succeed."""
        finished = self.run(program, *arguments, env=env)
        assert finished.returncode == 0, finished.stdout + finished.stderr
        return finished.stdout

    def probe(self, name, *arguments, env=()):
        """Run ``probes/NAME.py`` on loopback only, and return its last line."""
        program = f"{GUARD}\n{(PROBES / f'{name}.py').read_text()}"
        return self.output("python", "-c", program, *arguments, env=env).splitlines()[-1]


@pytest.fixture(scope="session")
def dist(pytestconfig):
    return pytestconfig.getoption("--wheels")


@pytest.fixture
def fresh(pytestconfig, dist, tmp_path_factory):
    """An empty environment. Each takes the last one's path, so that Airflow is compiled only once."""
    venv = tmp_path_factory.getbasetemp() / "venv"
    uv("venv", "--clear", "--python", sys.executable, venv)
    return Environment(venv, dist, AIRFLOWS[pytestconfig.getoption("--airflow")])
