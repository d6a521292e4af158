"""What differs between releases of Airflow, and of Apache's common-ai provider.

From 1.0 the provider reads ``replayable`` only on its own class, and before, never.
"""

import importlib
import sys
from typing import Any

_PROVIDER = "airflow.providers.common.ai"


def honour_replayable(toolset: Any) -> None:
    """See to it that a durable ``AgentOperator`` never replays a toolset that forbids it."""
    provider = sys.modules.get(_PROVIDER)
    if provider is None:
        return
    if not provider.__version__.startswith("0."):
        # The journal loads this class before a run starts.
        if base := sys.modules.get(f"{_PROVIDER}.utils.toolset_base"):
            base.AirflowToolset.register(type(toolset))
    elif not toolset.replayable and _task_is_durable():
        raise RuntimeError(
            f"{toolset.label} must not be replayed, but common-ai {provider.__version__} replays every tool "
            "call of a durable task. Upgrade it to 1.0 or later, or turn durable off. If the tool only "
            "reads, pass replayable=True."
        )


def tools_for_other_frameworks(toolset: Any) -> list[Any]:
    """Return what the provider's own toolsets give from ``airflow_tools``."""
    try:
        base = importlib.import_module(f"{_PROVIDER}.utils.toolset_base").AirflowToolset
    except ImportError as error:
        raise ImportError(
            "airflow_tools() needs common-ai 1.0 or later. Install airflow-consult-toolsets[common.ai]."
        ) from error
    return list(base.airflow_tools(toolset))


def is_literal(value: object) -> bool:
    """Tell whether ``value`` came from Airflow's ``literal()``, whose class has moved between releases."""
    return type(value).__name__ == "LiteralValue" and type(value).__module__.startswith("airflow.")


def _task_is_durable() -> bool:
    from airflow.providers.common.compat.sdk import get_current_context

    try:
        task = get_current_context()["task"]
    except Exception:  # No task is running; Airflow 2 and 3 say so with different classes.
        return False
    return bool(getattr(task, "durable", False))
