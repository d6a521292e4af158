"""Looking into JSON that may have any shape."""

from typing import Any

Object = dict[str, Any]


def dig(value: Any, *keys: str) -> Any:
    """Follow ``keys`` through nested objects, giving ``None`` where the path ends early."""
    for key in keys:
        if not isinstance(value, dict):
            return None
        value = value.get(key)
    return value


def first(value: Any, *keys: str) -> Any:
    """Return what the first of ``keys`` that is set holds, for a field with several spellings."""
    if isinstance(value, dict):
        for key in keys:
            if (found := value.get(key)) is not None:
                return found
    return None


def objects(value: Any) -> list[Object]:
    """Return the objects in ``value`` if it is an array."""
    return [item for item in value if isinstance(item, dict)] if isinstance(value, list) else []


def string(value: Any) -> str:
    """Return ``value`` if it is a string, and an empty one otherwise."""
    return value if isinstance(value, str) else ""
