"""Sends metrics through Airflow's ``Stats``, when Airflow is running. Every tag is bounded."""

import importlib
import logging
import sys
from datetime import timedelta
from functools import cache
from typing import Any

from airflow_consult.contract._values import ManagedAgentUsage

log = logging.getLogger(__name__)


def count(name: str, amount: int = 1, /, **tags: str) -> None:
    """Add to the counter ``managed_agent.<name>``."""
    _send("incr", name, amount, tags)


def record_duration(platform: str, outcome: str, seconds: float) -> None:
    """Add a consultation to the timer ``managed_agent.duration``."""
    _send("timing", "duration", timedelta(seconds=seconds), {"platform": platform, "outcome": outcome})


def record_usage(platform: str, usage: ManagedAgentUsage | None) -> None:
    for name in ("input_tokens", "output_tokens"):
        if tokens := getattr(usage, name, None):
            count(name, tokens, platform=platform)


def _send(method: str, name: str, value: object, tags: dict[str, str]) -> None:
    if "airflow" not in sys.modules:
        return
    try:
        getattr(_stats_module().Stats, method)(f"managed_agent.{name}", value, tags=tags)
    except Exception:
        log.warning("Could not send the metric managed_agent.%s", name, exc_info=True)


@cache
def _stats_module() -> Any:
    try:
        return importlib.import_module("airflow.sdk.observability.stats")
    except ImportError:
        return importlib.import_module("airflow.stats")
