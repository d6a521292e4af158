"""Keeping reasoning and system prompts out of answers that no framework's reader has taken apart."""

import re
from typing import Any

from airflow_consult.contract.adapter.replies._json import as_json
from airflow_consult.contract.adapter.replies._shapes import dig, first

_INLINE_REASONING = re.compile(r"<(think|thinking|reasoning)>.*?(?:</\1>\s*|\Z)", re.DOTALL)
_REASONING_KINDS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_REASONING_FIELDS = frozenset({"reasoningContent", "reasoning_content"})
_SIGNS = ('"reasoning', 'thinking"', '"thought"', '"system"', '"developer"')


def without_inline_reasoning(text: str) -> str:
    """Drop the tagged reasoning with which models such as Nova and DeepSeek open their text."""
    opened = text.lstrip()
    return _INLINE_REASONING.sub("", opened) if _INLINE_REASONING.match(opened) else text


def public_data(data: Any) -> tuple[str, Any]:
    """Return ``data`` as JSON text and as itself, less any model messages' private parts inside it."""
    text = as_json(data)
    # Searching the text is far quicker than walking the data, and most data holds no messages.
    if not any(sign in text for sign in _SIGNS):
        return text, data
    public = _public(data)
    return as_json(public), public


def _public(data: Any) -> Any:
    if isinstance(data, list):
        return [_public(item) for item in data if not _is_private(item)]
    if isinstance(data, dict):
        return {key: _public(item) for key, item in data.items() if key not in _REASONING_FIELDS}
    return data


def _is_private(item: Any) -> bool:
    if not isinstance(item, dict):
        return False
    kind = first(item, "type", "block_type")
    return (
        item.get("thought") is True
        or item.keys() == {"reasoningContent"}
        or (kind in _REASONING_KINDS and (kind in item or "block_type" in item or "summary" in item))
        or (item.get("role") in ("system", "developer") and first(item, "content", "blocks") is not None)
        or (kind == "system" and "additional_kwargs" in item)
        or dig(item, "kwargs", "type") == "system"
    )
