"""An agent's id: a path under the connection's address, which it cannot leave."""

import re
from functools import lru_cache
from typing import NamedTuple

from airflow_consult.contract.adapter import climbs_out

_WELL_KNOWN = "/.well-known/agent-card.json"
# Where else a card may be: version 0.2, the HTTP+JSON binding, and Foundry.
_OTHER_PLACES = ("/.well-known/agent.json", "/v1/card", "/agentCard/v1.0")
_LONGEST_PATH = 2000
_ADDRESS = re.compile(r"//|[a-z][a-z0-9+.-]*:/", re.IGNORECASE)
_SAME_FOLDER = re.compile(r"[/\\]\s*\.\s*(?:[/\\;?#]|$)")
_CARD = re.compile(r"\.json$|/agentCard(/|$)", re.IGNORECASE)


class AgentPath(NamedTuple):
    """A checked path, with no slash at its end, and its query with the question mark."""

    path: str
    query: str

    def __str__(self) -> str:
        return f"{self.path.removesuffix(_WELL_KNOWN) or '/'}{self.query}"

    @property
    def card_locations(self) -> list[str]:
        """Where the card may be, likeliest first."""
        places = [""] if _CARD.search(self.path) else [_WELL_KNOWN, "", *_OTHER_PLACES]
        return [(self.path + place or "/") + self.query for place in places]


@lru_cache(maxsize=1024)
def parse_path(agent: str) -> AgentPath:
    """Check an agent's id, raising ``ValueError`` for one that could reach outside the connection."""
    agent = agent.strip()
    if _ADDRESS.match(agent):
        # It is not quoted, as a URL may hold a password.
        raise ValueError(
            "An A2A agent's id is a path such as '/' or '/billing', not a URL. "
            "Put the scheme and host in the connection."
        )
    if not 0 < len(agent) <= _LONGEST_PATH:
        raise ValueError(f"An A2A agent's path has 1 to {_LONGEST_PATH} characters. Use '/' for the root.")
    path, mark, query = f"/{agent.removeprefix('/')}".partition("?")
    if "#" in agent or not agent.isprintable():
        raise ValueError(f"The path {agent!r} holds a '#' or a control character. Take it out.")
    if climbs_out(path, also=lambda decoded: _SAME_FOLDER.search(decoded) or not decoded.isprintable()):
        raise ValueError(
            f"The path {agent!r} has a '.' or '..' segment, or an encoded control character. "
            "Give a plain path from the connection's base path, or use a connection with a shorter base path."
        )
    return AgentPath(path.rstrip("/"), mark + query if query else "")
