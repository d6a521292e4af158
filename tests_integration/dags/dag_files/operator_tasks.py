"""Consultations as tasks of their own."""

from claims import DAG, ENGINE, on_aws, task

from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.google import AgentEngineHook
from airflow_consult.operators import ManagedAgentOperator

with DAG("conversation", schedule=None):
    hook = AgentEngineHook("gcp_prod")
    first = ManagedAgentOperator(
        task_id="first", agent=hook.agent(ENGINE, keep_session=True), prompt="Review claim 4411."
    )
    first >> ManagedAgentOperator(
        task_id="second",
        agent=hook.agent(ENGINE),
        prompt="You said '{{ ti.xcom_pull(task_ids='first') }}' Why?",
        session_id="{{ ti.xcom_pull(task_ids='first', key='consultation')['session_id'] }}",
    )

with DAG("fan_out", schedule=None, params={"stage": "prod"}):

    @task
    def questions():
        return ["Claim 4411?", "Claim {{ 7*7 }}?"]

    @task
    def collect(answers):
        return list(answers)

    consult = ManagedAgentOperator.partial(task_id="consult", agent=on_aws("aws_{{ params.stage }}"))
    collect(consult.expand(prompt=questions()).output)

with DAG("shared_cooldown", schedule=None):
    group = FailoverManagedAgentClient(
        [on_aws("aws_prod"), AgentEngineHook("gcp_prod").agent(ENGINE)], share_cooldown=True, cooldown=600
    )
    ManagedAgentOperator.partial(task_id="consult", agent=group).expand(prompt=["One?", "Two?", "Three?"])
