"""Narrows a parameter's type to the part of it that a model can write as JSON."""

import base64
import collections.abc as abc
import contextlib
import enum
import functools
import operator
import os
import pathlib
import sys
import types
import typing
from typing import Annotated, Any, Literal, NotRequired, Required, get_args, get_origin

from pydantic import AfterValidator, PlainValidator, TypeAdapter, WithJsonSchema
from typing_extensions import TypedDict, is_typeddict

from airflow_consult.toolsets._hook.annotations import evaluated


class NotJson(Exception):
    """No value of the type can be written as JSON."""


def _from_base64(value: object) -> bytes:
    if isinstance(value, dict) and list(value) == ["base64"] and isinstance(value["base64"], str):
        # pydantic's own type drops invalid characters silently.
        return base64.b64decode("".join(value["base64"].split()), validate=True)
    raise ValueError('give text, or {"base64": "..."} for other bytes')


_UNIONS = (typing.Union, types.UnionType)
_BASE64_SCHEMA = {
    "type": "object",
    "properties": {"base64": {"type": "string"}},
    "required": ["base64"],
    "additionalProperties": False,
}
_Base64 = Annotated[bytes, PlainValidator(_from_base64), WithJsonSchema(_BASE64_SCHEMA)]
_Bytes = Annotated[str, AfterValidator(lambda text: text.encode())] | _Base64
_SIMPLE: dict[Any, Any] = {
    **{kind: kind for kind in (str, int, float, bool, types.NoneType, Any)},
    None: types.NoneType,
    object: Any,
    bytes: _Bytes,
    bytearray: Annotated[_Bytes, AfterValidator(bytearray)],
    os.PathLike: pathlib.Path,
    typing.LiteralString: str,
}
# pydantic would hand a hook an Iterable as a one-shot iterator that validates late.
_CONTAINERS: dict[Any, Any] = {
    **dict.fromkeys((list, abc.Sequence, abc.MutableSequence, abc.Collection, abc.Iterable), list),
    **dict.fromkeys((set, abc.Set, abc.MutableSet), set),
    **dict.fromkeys((dict, abc.Mapping, abc.MutableMapping), dict),
    frozenset: frozenset,
    tuple: tuple,
}


def json_type(kind: Any, namespace: dict[str, Any], parents: tuple[Any, ...] = ()) -> Any:
    """Return a type for pydantic, or raise :class:`NotJson`. Names are looked up in ``namespace``."""
    if kind in parents:  # A recursive type is checked down to where it recurs.
        return Any
    narrowed = functools.partial(json_type, namespace=namespace, parents=(*parents, kind))
    origin, arguments = get_origin(kind) or kind, get_args(kind)
    if isinstance(kind, str | typing.ForwardRef):
        return narrowed(evaluated(getattr(kind, "__forward_arg__", kind), namespace))  # type: ignore[arg-type]
    if not isinstance(origin, abc.Hashable):
        return Any
    if origin in _SIMPLE:
        return _SIMPLE[origin]
    if origin in _UNIONS:
        return _union(arguments, narrowed)
    if origin is Annotated:
        return Annotated[narrowed(arguments[0]), *arguments[1:]]
    if origin in (Required, NotRequired):
        return narrowed(arguments[0])
    if origin in _CONTAINERS:
        items = tuple(item if item is ... else narrowed(item) for item in arguments)
        return _CONTAINERS[origin][items] if items else _CONTAINERS[origin]
    if isinstance(kind, typing.TypeVar):
        return _union(kind.__constraints__ or (kind.__bound__ or Any,), narrowed)
    if isinstance(kind, typing.NewType):
        return narrowed(kind.__supertype__)
    if type(origin).__name__ == "TypeAliasType":
        return narrowed(kind.__value__)
    if is_typeddict(origin):
        return _typed_dict(origin, (*parents, kind))
    if isinstance(kind, enum.EnumType) and not all(isinstance(each.value, str) for each in kind):  # type: ignore[var-annotated]
        # A number would tell the model nothing.
        return Annotated[Literal[*kind.__members__], AfterValidator(lambda name: kind[name])]
    if origin in (type, abc.Callable, abc.Iterator, abc.Generator):
        raise NotJson
    try:
        TypeAdapter(kind).json_schema()
    except Exception as error:
        raise NotJson from error
    return kind


def object_type(name: str, fields: dict[str, Any]) -> Any:
    """Return the type of a JSON object with these fields and no others."""
    kind = TypedDict(name, fields)  # type: ignore[misc]
    kind.__pydantic_config__ = {"extra": "forbid"}  # type: ignore[attr-defined]
    return kind


def listed_values(kind: Any) -> list[Any]:
    """Return all the values of a ``Literal``, or of a union of them and ``None``. Other types have none."""
    if get_origin(kind) is Literal:
        return list(get_args(kind))
    members = [[None] if each is types.NoneType else listed_values(each) for each in get_args(kind)]
    is_listed = get_origin(kind) in _UNIONS and all(members)
    return [value for values in members for value in values] if is_listed else []


def paths_of(kind: Any) -> Any:
    """Return the type for a parameter's paths: its own, without ``None``, or text if it has none."""
    members = get_args(kind) if get_origin(kind) in _UNIONS else [kind]
    return (
        str
        if kind is Any
        else functools.reduce(operator.or_, [m for m in members if m is not types.NoneType])
    )


def _union(members: abc.Iterable[Any], narrowed: abc.Callable[[Any], Any]) -> Any:
    kept = []
    for member in members:
        with contextlib.suppress(NotJson):
            kept.append(narrowed(member))
    if set(map(id, kept)) <= {id(types.NoneType)}:
        raise NotJson
    if Any in kept:
        return Any
    if str in kept:  # Text stays text where the hook takes either.
        kept = [_Base64 if member is _Bytes else member for member in kept]
    return functools.reduce(operator.or_, kept)


def _typed_dict(kind: Any, parents: tuple[Any, ...]) -> Any:
    """Rebuild it with narrowed fields. pydantic refuses a ``typing.TypedDict`` before Python 3.12."""
    namespace = getattr(sys.modules.get(kind.__module__), "__dict__", {})
    fields = {}
    for name, annotation in kind.__annotations__.items():
        # ``__required_keys__`` cannot see into a postponed annotation.
        if isinstance(annotation, typing.ForwardRef):
            annotation = evaluated(annotation.__forward_arg__, namespace)
        marker = get_origin(annotation)
        is_required = marker is Required or (marker is not NotRequired and name in kind.__required_keys__)
        try:
            field = json_type(annotation, namespace, parents)
        except NotJson:
            if is_required:
                raise
        else:
            fields[name] = field if is_required else NotRequired[field]
    return object_type(kind.__name__, fields)
