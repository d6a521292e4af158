"""Set-up for every test: loopback only, and an Airflow home that is thrown away."""

import atexit
import os
import shutil
import tempfile
import threading

import pytest

from airflow_consult.devkit import loopback

pytest.register_assert_rewrite("airflow_consult.devkit.conformance")
loopback.guard()

os.environ["AIRFLOW_HOME"] = tempfile.mkdtemp(prefix="airflow-home-")
atexit.register(shutil.rmtree, os.environ["AIRFLOW_HOME"], ignore_errors=True)
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "false"


@pytest.fixture(autouse=True)
def _forget_earlier_threads():
    """Tests look for our threads by name, and an earlier test's releases may still be trying."""
    for thread in threading.enumerate():
        if thread.name == "airflow-consult":
            thread.name = "left by an earlier test"
