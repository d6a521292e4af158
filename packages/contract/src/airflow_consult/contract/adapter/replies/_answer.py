"""What reading a reply gives."""

from dataclasses import dataclass, field
from typing import Any

from airflow_consult.contract._values import ManagedAgentUsage


@dataclass(frozen=True)
class Answer:
    """The answer that a reply holds.

    :param text: The final answer, without reasoning, tool steps or envelope. It is never blank.
    :param raw: The decoded reply; for a stream, the list of its frames.
    :param structured: The answer as data, where the agent gave data.
    :param usage: Tokens spent, summed over the agent's model calls.
    :param trace_ref: The id that the agent's framework gave this run.
    """

    text: str
    raw: Any = field(default=None, repr=False)
    structured: Any = None
    usage: ManagedAgentUsage | None = None
    trace_ref: str | None = None

    def of_run(self, usage: ManagedAgentUsage | None, trace_ref: object = None) -> "Answer":
        """Return a copy with what is known of the run that gave this answer."""
        trace_ref = trace_ref if trace_ref and isinstance(trace_ref, str) else self.trace_ref
        return Answer(self.text, self.raw, self.structured, usage or self.usage, trace_ref)
