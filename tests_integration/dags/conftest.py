"""Real Dags from ``dag_files/``, run by ``dag.test()``. Every connection that they name leads to loopback."""

import contextlib
import json
import os
import signal
from importlib.metadata import PackageNotFoundError, version
from unittest import mock

import pytest

from .support import airflow, buckets, web
from .support.model import ScriptedModel


def pytest_collection_modifyitems(items):
    for item in items:
        if item.path.parent == airflow.DAGS.parent:
            item.add_marker(pytest.mark.timeout(method="thread"))  # Airflow resets the alarm signal's timer.


@pytest.fixture(scope="session")
def database():
    airflow.command("db", "migrate")
    if airflow.RELEASE == (3, 0):
        import structlog

        # By default, rich draws the locals of each frame of a failed task, which takes many seconds.
        plain = structlog.dev.ConsoleRenderer(exception_formatter=structlog.dev.plain_traceback)
        structlog.configure(processors=[plain])


@pytest.fixture(autouse=True)
def ready_to_run(database, monkeypatch, tmp_path):
    monkeypatch.syspath_prepend(airflow.DAGS / "lib")
    settings = {
        "AIRFLOW__CORE__DAGBAG_IMPORT_TIMEOUT": "0",  # The first parse imports Apache's providers.
        "AIRFLOW__CORE__MIN_SERIALIZED_DAG_UPDATE_INTERVAL": "0",
        "AIRFLOW__COMMON_AI__DURABLE_CACHE_PATH": tmp_path.as_uri(),
    }
    # A task leaves its variables and its signal handlers behind.
    handlers = {number: signal.getsignal(number) for number in (signal.SIGALRM, signal.SIGTERM)}
    with mock.patch.dict(os.environ, settings):
        yield
    for number, handler in handlers.items():
        signal.signal(number, handler)


@pytest.fixture
def common_ai():
    try:
        version("apache-airflow-providers-common-ai")
    except PackageNotFoundError:
        pytest.skip("Apache's common-ai provider needs Airflow 2.11.")


@pytest.fixture
def connect():
    """Define an Airflow connection."""

    def connect(conn_id, **fields):
        os.environ[f"AIRFLOW_CONN_{conn_id.upper()}"] = json.dumps(fields)

    return connect


@pytest.fixture
def start():
    """Start an emulator for the length of the test, and point these connections at it."""
    with contextlib.ExitStack() as stack:

        def start(emulator, *conn_ids):
            stack.enter_context(emulator)
            for conn_id in conn_ids:
                os.environ.update(emulator.environment(conn_id))
            return emulator

        yield start


@pytest.fixture
def agentcore(start):
    from airflow_consult.devkit.emulators.agentcore import AgentCoreEmulator

    return start(AgentCoreEmulator(), "aws_prod")


@pytest.fixture
def agent_engine(start):
    from airflow_consult.devkit.emulators.agent_engine import AgentEngineEmulator

    return start(AgentEngineEmulator(), "gcp_prod")


@pytest.fixture
def model(connect):
    model = ScriptedModel()
    with web.serving(model) as site:
        os.environ.update(OPENAI_BASE_URL=site.url, OPENAI_API_KEY="made-up-model-key")
        for conn_id in ("pydanticai_default", "anthropic_default"):
            connect(
                conn_id,
                conn_type="pydanticai",
                host=site.url,
                password="made-up-model-key",
                extra={"model": "openai-chat:scripted"},
            )
        yield model


@pytest.fixture(scope="module")
def moto():
    # moto's state belongs to the process, and another module's mock_aws empties it.
    with buckets.serving() as site:
        yield site


@pytest.fixture
def s3(moto, connect):
    """moto, with the buckets ``acme-reports`` and ``acme-payroll``."""
    for conn_id, login in {"aws_default": "AKIADEFAULT", "aws_reports_reader": "AKIAREADER"}.items():
        extra = {"endpoint_url": moto.url, "region_name": "us-east-1"}
        connect(conn_id, conn_type="aws", login=login, password="made-up-s3-key", extra=extra)
    moto.requests.clear()
    return moto
