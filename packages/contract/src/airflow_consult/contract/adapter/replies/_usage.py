"""Token counts, under the names that each model vendor gives them."""

from collections.abc import Iterable
from typing import Any

from airflow_consult.contract._values import ManagedAgentUsage
from airflow_consult.contract.adapter.replies._shapes import Object

_INPUT = frozenset({"inputTokens", "input_tokens", "prompt_tokens", "prompt_token_count", "promptTokenCount"})
_OUTPUT = frozenset(
    {"outputTokens", "output_tokens", "completion_tokens", "candidates_token_count", "candidatesTokenCount"}
)
# Gemini counts thinking apart; the other vendors include it in the output.
_THINKING = frozenset({"thoughts_token_count", "thoughtsTokenCount"})


def total_usage(reports: Iterable[Any]) -> ManagedAgentUsage | None:
    """Add up one report for each model call, passing over whatever is not one."""
    counts = [report for report in reports if isinstance(report, dict)]
    if not counts:
        return None
    spent, written = _total(counts, _INPUT), _total(counts, _OUTPUT, _THINKING)
    return None if spent is None and written is None else ManagedAgentUsage(spent, written)


def _total(reports: list[Object], *kinds: frozenset[str]) -> int | None:
    total = None
    for report in reports:
        for names in kinds:
            for name, count in report.items():
                if name in names and type(count) is int and count >= 0:
                    total = (total or 0) + count
                    break
    return total
