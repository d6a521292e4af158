"""What an agent is bound with: its id, which names its protocol too, and its options."""

import re
from collections.abc import Mapping
from typing import Any, Literal, NamedTuple, Self

from airflow_consult.contract.adapter import AgentOptions, Key, PayloadOptions

_AGENT_ID = re.compile(
    r"([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)(?:/responses|/invocations|/a2a)?", re.IGNORECASE | re.ASCII
)


class AgentId(NamedTuple):
    """A name that is safe in a URL, and the protocol: ``responses``, ``invocations`` or ``a2a``."""

    name: str
    protocol: str

    @classmethod
    def parse(cls, agent: str) -> Self:
        if not (match := _AGENT_ID.fullmatch(agent.strip())):
            raise ValueError(
                f"{agent!r} is not a Foundry agent. Give its name, of up to 63 letters, digits and inner "
                "hyphens; for those protocols, add /invocations or /a2a."
            )
        return cls(match[1], protocol_of(agent))

    def __str__(self) -> str:
        return self.name if self.protocol == "responses" else f"{self.name}/{self.protocol}"


def protocol_of(agent: str, options: Mapping[str, Any] | None = None) -> str:
    """Tell the protocol from the options, or from an id whose name may still be a template."""
    ending = agent.strip().lower().partition("/")[2].rpartition("/")[2]
    if ending in ("invocations", "a2a"):
        return ending
    return {"a2a": "a2a", "ag_ui": "invocations"}.get(str((options or {}).get("protocol")), "responses")


class FoundryOptions(PayloadOptions):
    """The options of a Foundry agent. Those that shape a payload belong to the invocations protocol.

    :param version: The version of the agent to consult, in place of the one that its endpoint chooses.
    """

    templated = (*PayloadOptions.templated, "version")

    input_key: Key = "message"
    protocol: Literal["a2a", "ag_ui"] | None = None
    version: Key | None = None


def check_options(agent: str, options: Mapping[str, Any]) -> None:
    """Refuse the options that would have no effect over the agent's protocol."""
    protocol = protocol_of(agent, options)
    if options.get("protocol") and protocol_of("", options) != protocol:
        raise ValueError(f"{agent!r} names another protocol than {options['protocol']!r}. Give only one.")
    taken = {*AgentOptions.model_fields, "protocol", *(["version"] if protocol == "responses" else [])}
    if protocol != "invocations" and (unused := sorted(options.keys() - taken)):
        raise ValueError(
            f"The option {unused[0]} belongs to the invocations protocol, and {agent!r} uses {protocol}. "
            "Leave it out, or end the agent id with /invocations."
        )
