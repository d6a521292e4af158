"""pydantic-ai toolsets for cloud-hosted agents and for any Airflow hook."""

from airflow_consult.toolsets._hook_toolset import HookToolset
from airflow_consult.toolsets._managed_agent import BaseManagedAgentToolset, ManagedAgentToolset
from airflow_consult.toolsets._toolset import ToolReach

__all__ = ["BaseManagedAgentToolset", "HookToolset", "ManagedAgentToolset", "ToolReach"]
