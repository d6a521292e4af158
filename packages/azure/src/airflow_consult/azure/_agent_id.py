"""An agent's id: its name, and the protocol that it speaks."""

import re
from typing import NamedTuple, Self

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
