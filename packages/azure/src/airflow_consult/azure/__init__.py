"""Consult Azure AI Foundry agents from Airflow."""

from importlib import import_module, metadata, util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_consult.azure._hook import FoundryAgentHook

__all__ = ["FoundryAgentHook"]


def __getattr__(name: str) -> Any:
    # Airflow imports this package to list its providers, too early to import a hook.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Only the contract's absence counts, so that a broken one shows its own error.
    module = "_hook" if util.find_spec("airflow_consult.contract") else "_sdk"
    return getattr(import_module(f"{__name__}.{module}"), name)


def get_provider_info() -> dict[str, Any]:
    package = "airflow-consult-azure"
    ours = [{"connection-type": "azure_ai_agents", "hook-class-name": f"{__name__}.FoundryAgentHook"}]
    # Apache's provider defines the same type, and Airflow takes only one definition.
    types = [] if any(metadata.distributions(name="apache-airflow-providers-microsoft-azure")) else ours
    return {"package-name": package, "name": package, "description": str(__doc__), "connection-types": types}
