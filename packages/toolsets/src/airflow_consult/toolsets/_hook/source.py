"""Where a toolset's hooks come from: an instance and its snapshot, or a partial that is built in the task."""

import contextlib
import copy
import functools
import inspect
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping
from typing import Any, Self

from airflow_consult.contract._checks import is_template
from airflow_consult.contract._compat.hooks import Snapshot, Uncopyable, connection_id, is_missing_connection
from airflow_consult.toolsets._hook.contents import Held, contents_of
from airflow_consult.toolsets._hook.templates import filled_in, templates_in

_SHAPED_LIKE_AN_ID = re.compile(r"(?>[\w.-]|\{\{.*?\}\}|\{%.*?%\})++", re.DOTALL)


class Source(ABC):
    """Gives hooks whose connections have been checked, and describes them without building one."""

    kind: type
    templates: list[str]
    _rendered: Mapping[str, Any] = {}

    @property
    @abstractmethod
    def specimen(self) -> Any:
        """What methods are looked up on: the hook, or its class."""

    @property
    @abstractmethod
    def conn_id(self) -> str | None:
        """The id of the hook's main connection."""

    @abstractmethod
    def setting(self, name: str) -> Any:
        """Return what the hook has, or will be given, under this name."""

    @abstractmethod
    def distinctions(self) -> list[Any]:
        """Return what, beside :attr:`conn_id`, decides where calls go."""

    @abstractmethod
    def build(self) -> tuple[Any, list[Any]]:
        """Return a hook for one call at a time, and its connections."""

    def rendered(self, rendered: Mapping[str, Any]) -> Self:
        twin = copy.copy(self)
        twin._rendered = {template: _stripped(rendered[template]) for template in self.templates}
        return twin

    def _connections(self, ids: list[Held]) -> list[Any]:
        """Look each id up, as some hooks take a missing one to mean the worker's credentials."""
        found = {}
        for held in ids:
            if is_template(held.value):
                raise still_a_template(held.value)
            get_connection = getattr(held.owner, "get_connection", getattr(self.kind, "get_connection", None))
            if get_connection is None or held.value in found:
                continue
            if not self._is_default(held):
                found[held.value] = get_connection(held.value)
            elif held.value == self.conn_id:
                with contextlib.suppress(Exception):  # The hook decides what a missing default means.
                    found[held.value] = get_connection(held.value)
        return list(found.values())

    def _is_default(self, held: Held) -> bool:
        if held.value in self._rendered.values():
            return False
        if held.value == self.conn_id:
            return bool(held.value == getattr(self.kind, "default_conn_name", None))
        inherited = [getattr(base, "default_conn_name", None) for base in type(held.owner).__mro__]
        return held.value in inherited or held.value.endswith("_default")


class Instance(Source):
    """A hook that the author built. Tenants and concurrent calls get copies of it as it was then."""

    def __init__(self, hook: Any, *, is_concurrent: bool) -> None:
        self.kind, self._hook, self._is_concurrent = type(hook), hook, is_concurrent
        named = {held.value for held in _ids_in(hook) if is_template(held.value)}
        held = [each for each in contents_of(hook) if is_template(each.value)]
        derived = [each.value for each in held if any(template in each.value for template in named)]
        # An id may be kept under any name, so whatever else is shaped like one is taken for one.
        self._guessed = [each for each in held if each.value not in derived and _is_shaped_like_an_id(each)]
        self.templates = sorted({*named, *derived, *(each.value for each in self._guessed)})
        self._other_ids = sorted({*named, *(each.value for each in self._guessed)} - {connection_id(hook)})
        try:
            self._snapshot: Snapshot[Any] | None = Snapshot(hook, self.templates)
        except Uncopyable as error:
            if self.templates or is_concurrent:
                raise TypeError(
                    f"{error} A template or max_concurrency needs copies: "
                    f"pass functools.partial({self.kind.__name__}, ...) as the hook."
                ) from None
            self._snapshot = None

    def __getstate__(self) -> dict[str, Any]:
        """Leave behind the clients that calls have put in the hook."""
        hook = self._snapshot.restored() if self._snapshot else self._hook
        return {"hook": hook, "is_concurrent": self._is_concurrent, "rendered": self._rendered}

    def __setstate__(self, state: dict[str, Any]) -> None:
        Instance.__init__(self, state["hook"], is_concurrent=state["is_concurrent"])
        self._rendered = state["rendered"]

    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        vars(twin).update(vars(self))
        return twin

    @property
    def specimen(self) -> Any:
        return self._hook

    @property
    def conn_id(self) -> str | None:
        conn_id = connection_id(self._hook)
        return conn_id and str(self._rendered.get(conn_id, conn_id))

    def setting(self, name: str) -> Any:
        return getattr(self._hook, name, None)

    def distinctions(self) -> list[Any]:
        return [self._rendered.get(template, template) for template in self._other_ids]

    def rendered(self, rendered: Mapping[str, Any]) -> Self:
        return super().rendered({template: str(rendered[template]) for template in self.templates})

    def build(self) -> tuple[Any, list[Any]]:
        is_copied = self.templates or self._is_concurrent
        hook = self._snapshot.restored(self._rendered) if self._snapshot and is_copied else self._hook
        return hook, [*self._connections(_ids_in(hook)), *self._guessed_connections()]

    def _guessed_connections(self) -> Iterator[Any]:
        for held in self._guessed:
            conn_id = self._rendered.get(held.value, held.value)
            try:
                yield from self._connections([held._replace(value=conn_id)])
            except Exception as error:
                if not is_missing_connection(error):
                    raise
                raise ValueError(
                    f"The hook's {held.name} is a template, but there is no connection {conn_id!r}. "
                    f"To template another setting, pass functools.partial({self.kind.__name__}, ...)."
                ) from None


class Partial(Source):
    """A hook's class with its arguments, any of which may be a template."""

    def __init__(self, partial: "functools.partial[Any]") -> None:
        if not isinstance(partial.func, type):
            raise TypeError(
                f"A partial must be of a hook's class, such as partial(MongoHook, ...); got {partial.func!r}."
            )
        self.kind, self._given = partial.func, (partial.args, dict(partial.keywords))
        self.templates = templates_in(self._given)
        try:
            self._bound()
        except TypeError as error:
            raise TypeError(f"{self.kind.__name__} cannot be built from this partial: {error}.") from None

    @property
    def specimen(self) -> Any:
        return self.kind

    @property
    def conn_id(self) -> str | None:
        bound = self._bound()
        # A DbApiHook takes its id as the only one of *args.
        ids = [self.setting(getattr(self.kind, "conn_name_attr", "")), *bound.arguments.get("args", ())]
        ids += [held.value for held in _ids_in(bound.arguments)]
        default = getattr(self.kind, "default_conn_name", None)
        return next((each for each in ids if isinstance(each, str)), default)

    def setting(self, name: str) -> Any:
        bound = self._bound()
        return {**bound.arguments, **bound.kwargs}.get(name)

    def distinctions(self) -> list[Any]:
        arguments, keywords = filled_in(self._given, self._rendered)
        given = [*enumerate(arguments), *sorted(keywords.items())]
        return [pair for pair in given if pair[1] != self.conn_id]

    def build(self) -> tuple[Any, list[Any]]:
        arguments, keywords = filled_in(self._given, self._rendered)
        self._connections(_ids_in(keywords))  # Before the constructor can connect as the worker.
        hook = self.kind(*arguments, **keywords)
        return hook, self._connections(_ids_in(hook))

    def _bound(self) -> inspect.BoundArguments:
        arguments, keywords = filled_in(self._given, self._rendered)
        bound = inspect.signature(self.kind).bind(*arguments, **keywords)
        bound.apply_defaults()
        return bound


def source_of(hook: Any, *, is_concurrent: bool) -> Source:
    if isinstance(hook, functools.partial):
        return Partial(hook)
    if isinstance(hook, type | str | None) or inspect.isroutine(hook):
        raise TypeError(
            "hook must be an instance, such as HttpHook(http_conn_id=...), or a functools.partial of its "
            f"class; got {hook!r}."
        )
    return Instance(hook, is_concurrent=is_concurrent)


def still_a_template(template: str) -> ValueError:
    return ValueError(
        f"{template!r} is still a template, so nothing was sent. It is rendered once, under AgentOperator. "
        "In a plain task, pass the final value; to keep a pin as it is, wrap it in Airflow's literal()."
    )


def _ids_in(holder: Any) -> list[Held]:
    main = [Held(holder, "", connection_id(holder))]  # It may be a property, or the class's.
    others = [
        held
        for held in contents_of(holder)
        if held.name.endswith("conn_id") or held.name == getattr(type(held.owner), "conn_name_attr", None)
    ]
    return [held for held in main + others if isinstance(held.value, str) and held.value]


def _is_shaped_like_an_id(held: Held) -> bool:
    return bool(_SHAPED_LIKE_AN_ID.fullmatch(held.value))


def _stripped(value: Any) -> Any:
    return value.strip() if isinstance(value, str) else value
