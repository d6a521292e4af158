"""Who owns a session, and ids that every platform accepts: 33 to 63 of ``a-z``, digits and inner hyphens."""

import hashlib
import re
import uuid
from typing import Literal

Ownership = Literal["named", "kept", "one_off"]
"""A session is the caller's; or ours until an answer hands over its id; or ours to release in any case."""

AGENTCORE_SESSION_ID = re.compile(r"[A-Za-z0-9][A-Za-z0-9_-]{32,99}")
"""The rule of AgentCore, which is reached both through its SDK and as a plain A2A server."""


def new_session_id() -> str:
    """Return an id for a session of our own, known before the request so that it can always be released."""
    return f"consult-{uuid.uuid4().hex}"


def fitted_session_id(session_id: str, rule: re.Pattern[str]) -> str:
    """Return the caller's id if the platform's ``rule`` allows it, or else a stable digest of it.

    Conversations outlive releases, so the digest must never change.
    """
    if rule.fullmatch(session_id):
        return session_id
    return f"named-{hashlib.sha256(session_id.encode(errors='surrogatepass')).hexdigest()[:56]}"
