"""Tasks with an ``execution_timeout``, around things that take any other error for a reason to go on."""

from datetime import timedelta

from airflow.providers.http.hooks.http import HttpHook
from claims import DAG, both_clouds, plain_task, task

from airflow_consult.operators import ManagedAgentOperator
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

TIMED = {"schedule": None, "default_args": {"execution_timeout": timedelta(minutes=2)}}
toolsets = [
    ManagedAgentToolset(both_clouds(), tool_name="ask"),
    HookToolset(HttpHook(http_conn_id="slow_api"), allowed_methods=["run"], recoverable=Exception),
]

with DAG("timed_plain_task", **TIMED):
    plain_task(*toolsets)

with DAG("timed_operator", **TIMED):
    ManagedAgentOperator(task_id="review", agent=both_clouds(), prompt="Covered?")

if hasattr(task, "agent"):
    from airflow.providers.common.ai.operators.agent import AgentOperator

    with DAG("timed_agent_operator", **TIMED):
        AgentOperator(
            task_id="review", prompt="Review claim 4411.", llm_conn_id="pydanticai_default", toolsets=toolsets
        )
