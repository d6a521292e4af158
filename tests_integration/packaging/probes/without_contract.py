"""Print the class of a hook's SDK client, and what each of the contract's methods raises."""

import json
import sys
from pkgutil import resolve_name

from airflow.exceptions import AirflowOptionalProviderFeatureException

hook_path, agent_id = sys.argv[1:]
hook = resolve_name(hook_path)("agent")
calls = {
    "agent": lambda: hook.agent(agent_id),
    "resolve_agent": lambda: hook.resolve_agent(agent_id),
    "get_agent_capabilities": lambda: hook.get_agent_capabilities(agent_id),
    "invoke_agent": lambda: hook.invoke_agent(agent_id, None),
}
refusals = {}
for name, call in calls.items():
    try:
        call()
    except AirflowOptionalProviderFeatureException as error:
        refusals[name] = str(error)
print(json.dumps({"client": type(hook.get_conn()).__name__, "refusals": refusals}))
