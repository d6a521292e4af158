"""What happens to a consultation, an event to a function, as log lines and metrics. Every tag is bounded."""

import logging
import sys
from datetime import timedelta

from airflow_consult.contract._compat.stats import stats_module
from airflow_consult.contract._errors import bucket_of
from airflow_consult.contract._values import ManagedAgentRef, ManagedAgentUsage

log = logging.getLogger(__name__)


def consultation_ended(agent: ManagedAgentRef, error: BaseException | None, seconds: float) -> None:
    outcome = "aborted" if error else "answered"
    if isinstance(error, Exception):
        outcome = bucket_of(error)
        _send("incr", "failed", 1, platform=agent.platform, bucket=outcome)
    _send("timing", "duration", timedelta(seconds=seconds), platform=agent.platform, outcome=outcome)


def tokens_spent(agent: ManagedAgentRef, usage: ManagedAgentUsage | None) -> None:
    for name in ("input_tokens", "output_tokens"):
        if tokens := getattr(usage, name, None):
            _send("incr", name, tokens, platform=agent.platform)


def failed_over(passed_over: ManagedAgentRef, standby: ManagedAgentRef) -> None:
    _send("incr", "failover", 1, from_platform=passed_over.platform, to_platform=standby.platform)


def tool_served(tool: str, agent: ManagedAgentRef) -> None:
    log.info("Consulted %s", agent)
    _send("incr", "served", 1, tool=tool, platform=agent.platform)


def _send(method: str, name: str, value: object, **tags: str) -> None:
    if "airflow" not in sys.modules:
        return
    try:
        getattr(stats_module().Stats, method)(f"managed_agent.{name}", value, tags=tags)
    except Exception:
        log.warning("Could not send the metric managed_agent.%s", name, exc_info=True)
