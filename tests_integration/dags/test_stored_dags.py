"""Airflow serializes, copies and clears Dags that hold our toolsets and clients."""

import pytest

from .support import airflow
from .support.model import call


@pytest.fixture
def dag(model, s3, agentcore, agent_engine):
    agentcore.script(agentcore.failure("unavailable"))  # So that both clouds' clients get built.
    model.script(call("list_keys"), call("ask", prompt="Covered?"))
    return airflow.load("mapped", "mapped")


def stored_versions():
    from airflow.models.serialized_dag import SerializedDagModel
    from airflow.utils.session import create_session

    with create_session() as session:
        rows = session.query(SerializedDagModel).filter(SerializedDagModel.dag_id.startswith("mapped"))
        return sorted((row.dag_id, row.dag_hash) for row in rows)


def last_parsed():
    from airflow.models.dag import DagModel

    return DagModel.get_dagmodel("mapped").last_parsed_time


def test_mapped_tasks_keep_one_dag_version(dag):
    airflow.command("dags", "reserialize")
    airflow.Run(dag)  # Airflow adds a version only once the last one has run.
    versions, parsed = stored_versions(), last_parsed()

    airflow.command_in_a_new_process("dags", "reserialize")

    assert last_parsed() > parsed
    assert stored_versions() == versions
    assert [dag_id for dag_id, _ in versions] == ["mapped", "mapped_decorator"]


def test_subsets_and_clearing_work_before_and_after_use(dag, agent_engine):
    def subset(source):
        return source.partial_subset(source.task_ids)

    def clear():
        for task_id in dag.task_ids:  # Airflow 3.0 and 3.1 take the pattern for plain text.
            airflow.command("tasks", "clear", "mapped", "--task-regex", task_id, "--yes")

    airflow.command("dags", "reserialize")
    clear()
    unused = subset(dag)
    first = airflow.Run(unused)
    clear()
    assert set(first.states().values()) == {None}

    second = airflow.Run(subset(unused))

    assert {second.xcom(name) for name in second.states()} == {"You asked: Covered?"}
    assert len(agent_engine.invocations) == 2 * len(dag.tasks)
