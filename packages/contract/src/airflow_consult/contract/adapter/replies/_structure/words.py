"""The words of a key or a label, in any case style, and those of them that belong to agents."""

import re
from functools import lru_cache

_WORD = re.compile(r"[A-Z]?[a-z]+|[A-Z]+(?![a-z])")
_LONGEST = 120


def vocabulary(text: str) -> frozenset[str]:
    return frozenset(text.split())


ASSISTANT = vocabulary("assistant ai bot chatbot")
PERSON = vocabulary("user human")
QUALIFIERS = ASSISTANT | vocabulary(
    "llm model agent crew team chat conversation run workflow task turn stream message msg response answer"
    " output result completion generated text content final last latest current total all raw"
)
"""Words that only say whose a field is: ``llm_error`` is an error, where ``rounding_error`` is not."""

_TRAPPINGS = QUALIFIERS | vocabulary(
    "session thread context memory prompt query question intent intents source sources citation citations"
    " reference references documents retrieval followup followups suggestions suggested feedback tool tools"
    " token tokens usage generation settings config mode audio files attachments stop"
    " instructions trace"
)
_OF_A_CHAT = vocabulary("chat conversation session thread response token tokens usage")
_ABOUT_THE_RUN = vocabulary("run execution state action extra info moderation safety guardrail guardrails")
_MEDIA = vocabulary("image audio video file document attachment media binary blob url uri link resource")
# Businesses have agents, models, tools and tokens too, but none of these.
_JARGON = re.compile(
    r"\b(llms?|gen ai|system (prompt|instructions?)|(tool|function) (calls?|uses?|results?|outputs?)"
    r"|(prompt|completion|input|output|reasoning) tokens?|chat history|scratchpad)\b"
)


@lru_cache(maxsize=4096)
def words_of(name: object) -> tuple[str, ...]:
    """Return the same words for ``stop_reason``, ``stopReason``, ``STOP-REASON`` and the like."""
    return tuple(map(str.lower, _WORD.findall(str(name)[:_LONGEST])))


@lru_cache(maxsize=4096)
def is_jargon(name: object) -> bool:
    """Tell a name that only the record of a run would have."""
    return bool(_JARGON.search(" ".join(words_of(name))))


def is_of_a_chat(name: object) -> bool:
    return not _OF_A_CHAT.isdisjoint(words_of(name))


@lru_cache(maxsize=4096)
def is_about_the_run(name: object) -> bool:
    words = set(words_of(name))
    return bool(words) and words - QUALIFIERS <= _ABOUT_THE_RUN


def is_media(name: object) -> bool:
    return not _MEDIA.isdisjoint(words_of(name))


def is_trapping(name: object) -> bool:
    """Tell a name that a chat service might give to something that it sends along with its answer."""
    return not _TRAPPINGS.isdisjoint(words_of(name))
