"""Set-up for every test: loopback only, and an Airflow home that is thrown away."""

import atexit
import os
import shutil
import tempfile

import pytest

from airflow_consult.devkit import loopback

pytest.register_assert_rewrite("airflow_consult.devkit.conformance")
loopback.guard()

os.environ["AIRFLOW_HOME"] = tempfile.mkdtemp(prefix="airflow-home-")
atexit.register(shutil.rmtree, os.environ["AIRFLOW_HOME"], ignore_errors=True)
os.environ["AIRFLOW__CORE__LOAD_EXAMPLES"] = "false"
