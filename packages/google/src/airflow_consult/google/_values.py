"""Protobuf's JSON values as Python's."""

from typing import Any

from google.protobuf.struct_pb2 import Struct, Value

_FIRST_INEXACT = 2**53


def plain(value: Value) -> Any:
    """Convert a value, making whole numbers whole again wherever a double holds them exactly."""
    kind = value.WhichOneof("kind")
    if kind == "string_value":
        return value.string_value
    if kind == "struct_value":
        return plain_object(value.struct_value)
    if kind == "list_value":
        return [plain(item) for item in value.list_value.values]
    if kind == "number_value":
        number = value.number_value
        return int(number) if number.is_integer() and abs(number) < _FIRST_INEXACT else number
    return value.bool_value if kind == "bool_value" else None


def plain_object(struct: Struct) -> dict[str, Any]:
    # Protobuf's order of keys differs from one process to the next.
    fields = struct.fields
    return {key: plain(fields[key]) for key in sorted(fields)}


def member(value: Value, *path: str) -> Value:
    """Return the value at ``path``, which is empty if there is none."""
    for key in path:
        value = value.struct_value.fields.get(key) or Value()
    return value
