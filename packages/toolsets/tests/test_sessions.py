"""A model never learns a session's id, so its calls keep none."""

import pytest

from airflow_consult.contract import FailoverManagedAgentClient
from airflow_consult.devkit.scripted import ScriptedClient
from airflow_consult.toolsets import ManagedAgentToolset


@pytest.mark.parametrize("where", ["agent", "group", "vendor_options"])
def test_keep_session_has_no_effect_under_a_toolset(where):
    scripted, keep = ScriptedClient("Yes."), {"keep_session": True}
    client = scripted if where == "vendor_options" else scripted.hook.agent("claims", **keep)
    if where == "group":
        client = FailoverManagedAgentClient([client, ScriptedClient("Standby.")])
    toolset = ManagedAgentToolset(
        client, tool_name="ask", vendor_options=keep if client is scripted else None
    )
    assert toolset.invoke_sync("Covered?") == "Yes."
    assert scripted.requests[0].vendor_options == {"keep_session": False}
    assert toolset.client is client
