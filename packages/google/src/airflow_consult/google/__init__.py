"""Consult Vertex AI Agent Engine agents from Airflow."""

from importlib import import_module, util
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from airflow_consult.google._hook import AgentEngineHook

__all__ = ["AgentEngineHook"]


def __getattr__(name: str) -> Any:
    # Airflow imports this package to list its providers, too early to import a hook.
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    # Only the contract's absence counts, so that a broken one shows its own error.
    module = "_hook" if util.find_spec("airflow_consult.contract") else "_sdk"
    return getattr(import_module(f"{__name__}.{module}"), name)


def get_provider_info() -> dict[str, str]:
    package = "airflow-consult-google"
    return {"package-name": package, "name": package, "description": str(__doc__)}
