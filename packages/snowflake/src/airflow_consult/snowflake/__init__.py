"""Consult Snowflake Cortex Agents from Airflow."""

from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_consult.snowflake._hook import CortexAgentHook

__all__ = ["CortexAgentHook"]


def __getattr__(name: str) -> Any:
    # Airflow imports this package to list its providers, too early to import a hook.
    if name in __all__:
        from airflow_consult.snowflake._guard import hook_class

        return hook_class()
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
