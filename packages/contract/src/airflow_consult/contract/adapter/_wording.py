"""Gives every vendor's errors one form: the agent, the cause, the remedy and the request id."""

import json
from typing import Any

from airflow_consult.contract._errors import ManagedAgentError
from airflow_consult.contract.adapter._exchange import Consultation, Exchange

_LONGEST_CAUSE = 1500
_SHORTEST_ECHO = 12  # A shorter prompt would match ordinary words in the message.


def reword(error: ManagedAgentError, exchange: Exchange[Any]) -> None:
    """Complete the message of an error that a vendor or a reply reader raised."""
    cause = str(error)
    if isinstance(exchange, Consultation):
        for echo in _echoes(exchange):
            cause = cause.replace(echo, "[prompt]")
    if len(cause) > _LONGEST_CAUSE:
        # Cut between words, so that a secret is whole for the masker or gone.
        cause = cause[:_LONGEST_CAUSE].rpartition(" ")[0] + " [...]"
    request_id = exchange.trace_ref and f"(request id {exchange.trace_ref})"
    error.args = (" ".join(filter(None, [f"{exchange.ref}:", cause.strip(), error.remedy, request_id])),)


def _echoes(consultation: Consultation[Any]) -> list[str]:
    """Return the forms in which a platform may quote the request, longest first."""
    texts = [
        part.get("text") for message in consultation.request.as_messages() for part in message["content"]
    ]
    forms = {text.strip() for text in texts if isinstance(text, str) and len(text.strip()) >= _SHORTEST_ECHO}
    for _ in range(2):  # A repr inside a JSON string is common.
        forms |= {
            quoted[1:-1]
            for form in forms
            for quoted in (repr(form), json.dumps(form), json.dumps(form, ensure_ascii=False))
        }
    return sorted(forms, key=len, reverse=True)
