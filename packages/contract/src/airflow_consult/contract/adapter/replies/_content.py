"""The content of a chat message, in the block formats of the model vendors."""

from typing import Any

from airflow_consult.contract.adapter.replies._json import Object, dig, first, objects, string

_TEXT_KINDS = (None, "text", "output_text", "text_delta")
_TOOL_KINDS = ("tool_use", "tool_call", "function_call")
_REASONING_KINDS = ("thinking", "redacted_thinking", "reasoning", "reasoning_content")
_REASONING_TEXTS = ("thinking", "reasoning", "reasoning_content", "summary", "content", "text", "data")


def content_of(message: Any) -> Any:
    return first(message, "content", "blocks", "parts")


def text_of(content: Any) -> str:
    """Return what a message's content says to its reader. Only blocks known to be text count."""
    if isinstance(content, list):
        return "".join([_block_text(block) for block in content])
    return string(content)


def _block_text(block: Any) -> str:
    if not isinstance(block, dict):
        return string(block)
    if block.get("thought") or (block.get("type") or block.get("block_type")) not in _TEXT_KINDS:
        return ""
    return string(block.get("text")) or text_of(dig(block, "citationsContent", "content"))


def is_reasoning(block: Object) -> bool:
    return (
        block.get("thought") is True
        or block.keys() in ({"reasoningContent"}, {"thinking", "signature"})
        or (
            first(block, "type", "block_type") in _REASONING_KINDS
            and first(block, *_REASONING_TEXTS) is not None
        )
    )


def calls_tool(message: Object) -> bool:
    """Tell whether a message asks for a tool, which makes its text filler."""
    return bool(message.get("tool_calls") or message.get("function_call")) or any(
        first(block, "toolUse", "function_call") or first(block, "type", "block_type") in _TOOL_KINDS
        for block in objects(content_of(message))
    )
