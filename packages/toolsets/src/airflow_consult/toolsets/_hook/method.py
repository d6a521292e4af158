"""One method of a hook as a model sees it: which parameters it may set, and their schema."""

import contextlib
import enum
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from inspect import Parameter
from typing import Annotated, Any, NotRequired

from pydantic import AfterValidator, TypeAdapter
from pydantic.json_schema import GenerateJsonSchema
from pydantic_ai import ModelRetry
from pydantic_core import to_json

from airflow_consult.toolsets._hook import docstrings, policy
from airflow_consult.toolsets._hook.json_types import NotJson, json_type, object_type

_VARIADIC = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Method:
    """A hook's method, checked when built. What only a run needs is worked out at its first use."""

    def __init__(
        self,
        hook: object,
        name: str,
        *,
        pinned: frozenset[str],
        hidden: frozenset[str],
        exposed: frozenset[str],
    ) -> None:
        self.name, self._kind, self._pinned = name, type(hook), pinned
        self._label = f"{self._kind.__name__}.{name}"
        method = self._find(hook)
        signature = inspect.signature(method)
        returns = signature.return_annotation
        if policy.hands_out_access(
            name, returns if isinstance(returns, str) else inspect.formatannotation(returns)
        ):
            raise ValueError(
                f"{self._label} hands out a connection, a client or a credential, so it cannot be a tool. "
                "Allow a method that does the work and returns data."
            )
        self._docstring = inspect.getdoc(method) or ""
        self._namespace = getattr(inspect.unwrap(method), "__globals__", {})
        self.parameters = {
            key: each for key, each in signature.parameters.items() if each.kind not in _VARIADIC
        }
        self._withheld = {
            f"{'*' if each.kind is each.VAR_POSITIONAL else '**'}{key}": "would take any argument"
            for key, each in signature.parameters.items()
            if each.kind in _VARIADIC
        }
        for key in sorted(pinned - self.parameters.keys()):
            raise ValueError(
                f"{key!r} is pinned, but {self._label} has no parameter of that name, so the pin would not "
                f"hold there. It takes {', '.join(self.parameters) or 'none'}. Correct the name, or allow "
                "the method in a second HookToolset."
            )
        for key, parameter in self.parameters.items():
            if key not in pinned:
                self._decide(parameter, is_hidden=key in hidden, is_exposed=key in exposed)

    @functools.cached_property
    def summary(self) -> str:
        return docstrings.summary(self._docstring)

    @property
    def withheld(self) -> dict[str, str]:
        """The parameters that are neither offered nor pinned, each with the reason."""
        rest = [key for key in self.parameters if key not in self._types and key not in self._pinned]
        return {**dict.fromkeys(rest, "cannot be written as JSON"), **self._withheld}

    @functools.cached_property
    def schema(self) -> dict[str, Any]:
        """The JSON Schema of the parameters that are offered."""
        schema = self._adapter.json_schema(schema_generator=_SchemaForModels)
        del schema["title"]
        descriptions = docstrings.parameter_descriptions(self._docstring)
        for key, field in schema["properties"].items():
            if description := descriptions.get(key):
                field["description"] = description
            field.update(_shown_default(self.parameters[key].default))
        return schema

    def converted(self, arguments: Mapping[str, Any]) -> dict[str, Any]:
        """Turn a model's JSON into the values that the method takes, or raise for the model to correct."""
        for key in sorted(self._pinned.intersection(arguments)):
            raise ModelRetry(f"{key} is fixed for this tool: call it again without it.")
        return dict(self._adapter.validate_json(json.dumps(arguments)))

    def call(self, hook: object, arguments: dict[str, Any]) -> Any:
        """Call the method on ``hook``, by keyword where it can be, as many hooks' decorators demand."""
        by_position = [
            arguments.pop(key, each.default)
            for key, each in self.parameters.items()
            if each.kind is each.POSITIONAL_ONLY
        ]
        return getattr(hook, self.name)(*by_position, **arguments)

    def _find(self, hook: object) -> Callable[..., Any]:
        if self.name.startswith("_"):
            raise ValueError(f"{self._label} is private, so it cannot be a tool. Allow a public method.")
        # Reading a property could open a connection.
        attribute = inspect.getattr_static(hook, self.name, None)
        is_property = isinstance(attribute, property | functools.cached_property)
        method: Callable[..., Any] | None = None if is_property else getattr(hook, self.name, None)
        if not callable(method) or isinstance(method, type):
            import difflib

            close = difflib.get_close_matches(self.name, set(dir(hook)) - {self.name}, n=1)
            raise ValueError(
                f"{self._kind.__name__} has no method {self.name!r}. "
                + (f"Did you mean {close[0]!r}?" if close else "Check allowed_methods.")
            )
        return method

    def _decide(self, parameter: Parameter, *, is_hidden: bool, is_exposed: bool) -> None:
        key, is_required = parameter.name, parameter.default is parameter.empty
        reason = None if is_exposed else policy.reason_to_withhold(key, is_required=is_required)
        if is_hidden:
            reason = "is hidden by the author"
        if reason and not is_required:
            self._withheld[key] = reason
        elif reason:
            raise ValueError(
                f"{self._label} requires {key!r}, which {reason}. Pin it with pinned_arguments"
                + ("." if is_hidden else ", or name it in exposed_arguments.")
            )
        elif is_required or is_exposed:
            try:
                self._type_of(parameter)
            except NotJson:
                raise ValueError(
                    f"A model cannot give {self._label} its parameter {key!r}, as JSON cannot express "
                    f"{parameter.annotation}. Pin it with pinned_arguments."
                ) from None

    def _type_of(self, parameter: Parameter) -> Any:
        default = parameter.default
        if parameter.annotation is not parameter.empty:
            kind = json_type(parameter.annotation, self._namespace)
        elif default is None or default is parameter.empty:
            kind = Any
        else:
            kind = json_type(float | int if type(default) is int else type(default), {})
        if default is None and kind is not Any:
            kind = kind | None
        check = policy.check_for(self._kind, parameter.name)
        return Annotated[kind, AfterValidator(check)] if check else kind

    @functools.cached_property
    def _types(self) -> dict[str, Any]:
        types = {}
        for key, parameter in self.parameters.items():
            if key not in self._pinned and key not in self._withheld:
                with contextlib.suppress(NotJson):
                    kind = self._type_of(parameter)
                    types[key] = kind if parameter.default is parameter.empty else NotRequired[kind]
        return types

    @functools.cached_property
    def _adapter(self) -> TypeAdapter[Any]:
        return TypeAdapter(object_type(self.name, self._types))


class _SchemaForModels(GenerateJsonSchema):
    def field_title_should_be_set(self, schema: Any) -> bool:
        return False

    def dict_schema(self, schema: Any) -> dict[str, Any]:
        # Without additionalProperties, OpenAI is sent an object that allows no keys.
        return {"additionalProperties": True, **super().dict_schema(schema)}


def _shown_default(default: object) -> dict[str, Any]:
    if isinstance(default, enum.Enum) and not isinstance(default.value, str):
        return {"default": default.name}
    if default is Parameter.empty:
        return {}
    try:
        return {"default": json.loads(to_json(default, inf_nan_mode="null"))}
    except ValueError:  # A sentinel.
        return {}
