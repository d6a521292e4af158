"""Agent ids, in the form that Snowflake's SQL gives them: ``DATABASE.SCHEMA.NAME[!VERSION]``."""

import functools
import re
from typing import NamedTuple
from urllib.parse import quote

_PART = r'\s*([A-Za-z_][A-Za-z0-9_$]{0,254}|"(?:[^"\x00-\x1f\x7f\ud800-\udfff]|""){1,255}")\s*'
_AGENT_ID = re.compile(rf"{_PART}\.{_PART}\.{_PART}(?:!{_PART})?")


class AgentName(NamedTuple):
    """An agent's id, taken apart.

    :param path: Where the REST API has it.
    """

    name: str
    version: str | None
    path: str


@functools.lru_cache(maxsize=256)
def parse_name(agent: str) -> AgentName:
    """Read an agent id, raising ``ValueError`` if it is malformed."""
    match = _AGENT_ID.fullmatch(agent)
    if not match:
        raise ValueError(
            f"{agent!r} is not the id of a Cortex agent. Write DATABASE.SCHEMA.NAME, or add !VERSION to pin "
            'one; put double quotes around a part that has more than letters, digits, "_" and "$".'
        )
    *parts, version = match.groups()
    # The quotes stay, as they tell Snowflake to keep the letter case.
    database, schema, name = (quote(part, safe="") for part in parts)
    pinned = f"/versions/{quote(version, safe='')}" if version else ""
    path = f"/api/v2/databases/{database}/schemas/{schema}/agents/{name}{pinned}"
    return AgentName(".".join(parts), version, path)
