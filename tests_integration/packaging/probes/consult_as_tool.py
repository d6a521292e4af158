"""Give Apache's operator a toolset, and print what a model gets from that toolset."""

import sys
from pkgutil import resolve_name

from airflow.providers.common.ai.operators.agent import AgentOperator
from pydantic_ai import Agent
from pydantic_ai.models.test import TestModel

from airflow_consult.toolsets import ManagedAgentToolset

hook_path, agent_id = sys.argv[1:]
agent = resolve_name(hook_path)("agent").agent(agent_id)
toolset = ManagedAgentToolset(agent, tool_name="ask", description="Knows about claims.")
operator = AgentOperator(task_id="decide", prompt="Decide.", llm_conn_id="model", toolsets=[toolset])
print(Agent(TestModel(), toolsets=[toolset]).run_sync(operator.prompt).output)
