"""What an agent is bound with: its id, which names its protocol too, and its options."""

import re
from collections.abc import Iterable
from typing import NamedTuple, Self

from airflow_consult.contract.adapter import AgentOptions, Key

_INVOCATIONS = "/invocations"
_AGENT_ID = re.compile(
    r"([a-z0-9](?:[a-z0-9-]{0,61}[a-z0-9])?)(?:/responses|/invocations)?", re.IGNORECASE | re.ASCII
)


class AgentId(NamedTuple):
    """A name that is safe in a URL, and whether the agent takes invocations in place of responses."""

    name: str
    invocations: bool

    @classmethod
    def parse(cls, agent: str) -> Self:
        if not (match := _AGENT_ID.fullmatch(agent.strip())):
            raise ValueError(
                f"{agent!r} is not a Foundry agent. Give its name, of up to 63 letters, digits and inner "
                f"hyphens; for the invocations protocol, add {_INVOCATIONS}."
            )
        return cls(match[1], takes_invocations(agent))

    def __str__(self) -> str:
        return self.name + _INVOCATIONS if self.invocations else self.name


def takes_invocations(agent: str) -> bool:
    """Tell the protocol from an id whose name may still be a template."""
    return agent.strip().lower().endswith(_INVOCATIONS)


class FoundryOptions(AgentOptions):
    """The options of a Foundry agent. The two of its own belong to the invocations protocol.

    :param input_key: The key of the request that carries the prompt.
    :param text_key: The key of the reply that holds the answer, if it is not found unaided.
    """

    input_key: Key = "message"
    text_key: Key | None = None


def check_options(agent: str, names: Iterable[str]) -> None:
    """Refuse the options that would have no effect over the Responses protocol."""
    for name in names:
        if name not in AgentOptions.model_fields:
            raise ValueError(
                f"The option {name} belongs to the invocations protocol, and {agent!r} uses Responses. "
                "Leave it out, or end the agent id with /invocations."
            )
