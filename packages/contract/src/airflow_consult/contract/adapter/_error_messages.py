"""Gives every vendor's errors one form: the agent, the cause, the remedy and the request id."""

import json
from typing import Any

from airflow_consult.contract._errors import ManagedAgentError, storable
from airflow_consult.contract.adapter._exchange import Consultation, Exchange

_LONGEST_CAUSE = 1500
_SHORTEST_ECHO = 12  # A shorter prompt would match ordinary words in the message.


def complete_message(error: ManagedAgentError, call: Exchange[Any]) -> None:
    """Complete the message of an error that a vendor or a reply reader raised."""
    cause = str(error)
    if isinstance(call, Consultation):
        for echo in _echoes(call):
            cause = cause.replace(echo, "[prompt]")
    request_id = call.trace_ref and f"(request id {call.trace_ref})"
    parts = [f"{call.ref}:", shortened(cause, _LONGEST_CAUSE).strip(), error.remedy, request_id]
    error.args = (storable(" ".join(filter(None, parts))),)


def add_context(error: Exception, call: Exchange[Any]) -> None:
    """Name the agent and the request beside an SDK's own error, whose message stays as it is."""
    if str(call.ref) not in str(error):
        error.add_note(f"From {call.ref}{f' (request id {call.trace_ref})' if call.trace_ref else ''}.")


def shortened(text: str, limit: int) -> str:
    """Cut ``text`` between words, so that a secret in it is either whole, for the masker, or gone."""
    return text if len(text) <= limit else text[:limit].rpartition(" ")[0] + " [...]"


def _echoes(call: Consultation[Any]) -> list[str]:
    """Return the forms in which a platform may quote the request, longest first."""
    texts = [part.get("text") for message in call.request.as_messages() for part in message["content"]]
    forms = {text.strip() for text in texts if isinstance(text, str) and len(text.strip()) >= _SHORTEST_ECHO}
    for _ in range(2):  # A repr inside a JSON string is common.
        forms |= {
            quoted[1:-1]
            for form in forms
            for quoted in (repr(form), json.dumps(form), json.dumps(form, ensure_ascii=False))
        }
    return sorted(forms, key=len, reverse=True)
