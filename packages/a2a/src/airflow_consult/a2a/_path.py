"""An agent's id: a path under the connection's address, which it cannot leave."""

import re
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import unquote

_WELL_KNOWN = "/.well-known/agent-card.json"
_LONGEST_PATH = 2000
_ADDRESS = re.compile(r"//|[a-z][a-z0-9+.-]*:/", re.IGNORECASE)
# Servers differ in what they take for a separator, and some drop what follows a semicolon.
_DOT_SEGMENT = re.compile(r"[/\\]\s*\.\.?\s*(?:[/\\;?#]|$)")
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
        paths = [self.path] if _CARD.search(self.path) else [self.path + _WELL_KNOWN, self.path or "/"]
        return [path + self.query for path in paths]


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
    decoded = _fully_decoded(path)
    if "#" in agent or not (agent + decoded).isprintable():
        raise ValueError(f"The path {agent!r} holds a '#' or a control character. Take it out.")
    if _DOT_SEGMENT.search(decoded):
        raise ValueError(
            f"The path {agent!r} has a '.' or '..' segment, and could leave the connection's base path. "
            "Give the path from there, or use a connection with a shorter base path."
        )
    return AgentPath(path.rstrip("/"), mark + query if query else "")


def _fully_decoded(path: str) -> str:
    """Undo every layer of percent-encoding, as a chain of proxies might."""
    while (decoded := unquote(path)) != path:
        path = decoded
    return path
