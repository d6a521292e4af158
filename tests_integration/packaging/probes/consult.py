"""Print an agent's answer."""

import sys
from pkgutil import resolve_name

from airflow_consult.contract import ManagedAgentRequest

hook_path, agent_id = sys.argv[1:]
agent = resolve_name(hook_path)("agent").agent(agent_id)
print(agent.invoke(ManagedAgentRequest(prompt="Is the claim covered?")).text)
