"""Chosen methods of any Airflow hook as tools."""

import contextlib
import copy
import functools
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

from pydantic_ai import ModelRetry, RunContext
from pydantic_ai.toolsets import ToolsetTool

from airflow_consult.contract import ManagedAgentTimeout
from airflow_consult.contract._checks import check_flag, check_seconds, check_text, error_classes, is_template
from airflow_consult.contract._compat.hooks import connection_id, unshared, unused_copy
from airflow_consult.contract._runtime.scope import current_scope
from airflow_consult.contract._runtime.threads import ThreadJob
from airflow_consult.toolsets._fingerprint import fingerprint
from airflow_consult.toolsets._hook import http
from airflow_consult.toolsets._hook.method import Method
from airflow_consult.toolsets._results.writing import DEFAULT_MAX_RESULT_CHARS, json_for_model
from airflow_consult.toolsets._slots import holding_slot
from airflow_consult.toolsets._toolset import ToolReach, Toolset, as_prose, check_tool_name, loop_waiter


class HookToolset(Toolset):
    """One tool for each allowed method of a hook.

    :param hook: The hook. Under ``AgentOperator`` its connection id is a template.
    :param allowed_methods: The names of the methods that the model may call.
    :param tool_name_prefix: Goes in front of each tool's name.
    :param pinned_arguments: Values that every method gets and the model cannot set.
    :param hidden_arguments: Optional parameters to leave at their defaults.
    :param exposed_arguments: Parameters to offer although they steer transport or identity.
    :param tool_names: Other names for tools, by method.
    :param descriptions: Other descriptions for tools, by method.
    :param recoverable: The errors that go back to the model. Any other fails the run.
    :param max_retries: How often the model may correct a call. By default, the agent's ``retries``.
    :param timeout: A wall-clock deadline in seconds for one call, from when it starts.
    :param max_concurrency: How many calls may use the connection at once, each on a hook of its own.
    :param max_result_chars: Where a result is cut, with a note that says so. ``None`` lifts the limit.
    :param replayable: Whether a durable task's retry may reuse a result instead of calling again.
    :param handle_signals: ``False`` leaves the handlers of ``SIGALRM`` and ``SIGTERM`` alone during a run.
    """

    def __init__(
        self,
        hook: Any,
        *,
        allowed_methods: Collection[str],
        tool_name_prefix: str = "",
        pinned_arguments: Mapping[str, Any] | None = None,
        hidden_arguments: Collection[str] = (),
        exposed_arguments: Collection[str] = (),
        tool_names: Mapping[str, str] | None = None,
        descriptions: Mapping[str, str] | None = None,
        recoverable: type[Exception] | Collection[type[Exception]] = (),
        max_retries: int | None = None,
        timeout: float | None = None,
        max_concurrency: int = 1,
        max_result_chars: int | None = DEFAULT_MAX_RESULT_CHARS,
        replayable: bool = True,
        handle_signals: bool = True,
    ) -> None:
        super().__init__(max_retries, max_concurrency, max_result_chars, handle_signals)
        if isinstance(hook, type | str | None):
            raise TypeError(f"hook must be an instance, such as HttpHook(http_conn_id=...); got {hook!r}.")
        check_seconds("timeout", timeout)
        check_flag("replayable", replayable)
        self._hook, self._timeout, self.replayable = hook, timeout, replayable
        self._is_rendered = False
        self._pins = {
            name: unshared(value) for name, value in _mapping("pinned_arguments", pinned_arguments).items()
        }
        self._hidden = _names("hidden_arguments", hidden_arguments)
        self._exposed = _names("exposed_arguments", exposed_arguments)
        self._recoverable = error_classes("recoverable", recoverable)
        allowed = _names("allowed_methods", allowed_methods)
        if not allowed:
            raise ValueError("allowed_methods is empty. Name at least one method of the hook.")
        self._descriptions = _by_method("descriptions", descriptions, allowed)
        renamed = _by_method("tool_names", tool_names, allowed)
        self._method_names = {f"{tool_name_prefix or ''}{renamed.get(name, name)}": name for name in allowed}
        if len(self._method_names) < len(allowed):
            raise ValueError(f"tool_names gives two methods one name: {renamed}. Give each its own.")
        self._check_methods()
        if (template := connection_id(hook)) and is_template(template):
            self._unrendered = {template: template}

    def __repr__(self) -> str:
        return (
            f"{type(self).__name__}({self._hook_label()}, tools={self._method_names}, id={self.id!r}, "
            f"hidden_arguments={self._hidden}, exposed_arguments={self._exposed}, "
            f"descriptions={self._descriptions}, max_retries={self._max_retries}, timeout={self._timeout}, "
            f"recoverable={[each.__name__ for each in self._recoverable]}, "
            f"max_concurrency={self._max_concurrency}, "
            f"max_result_chars={self._max_result_chars}, replayable={self.replayable})"
        )

    def __getstate__(self) -> dict[str, Any]:
        return {**super().__getstate__(), "_hook": unused_copy(self._hook)}

    @property
    def conn_id(self) -> str | None:
        """The id of the hook's connection: the template in a Dag file, and the rendered id in a task."""
        return connection_id(self._hook)

    def reach(self) -> list[ToolReach]:
        """Describe each tool, without reading a connection or sending anything."""
        return [
            ToolReach(
                name=name,
                description=self._descriptions.get(method.name) or method.summary or as_prose(method.name),
                schema=copy.deepcopy(method.schema),
                target=f"{self._hook_label()}.{method.name}",
                pinned=tuple(self._pins),
                withheld=method.withheld,
            )
            for name, method in self._methods.items()
        ]

    async def execute_tool(
        self, name: str, tool_args: dict[str, Any], *, ctx: RunContext[Any], tool: ToolsetTool[Any]
    ) -> str:
        """Call the method once it has a slot, and return the result as JSON."""
        method, wait = self._methods[name], loop_waiter()
        arguments = method.converted(tool_args) | {key: unshared(value) for key, value in self._pins.items()}

        def work() -> str:
            with slot.held_by_thread():
                hook = self._idle_hooks.pop() if self._idle_hooks else self._new_hook()
                try:
                    current_scope().check()
                    with self._recovering_from(Exception):
                        return json_for_model(method.call(hook, arguments), self._max_result_chars, wait)
                finally:
                    self._idle_hooks.append(hook)

        shared = ("hook", self.conn_id or id(self._hook))
        # A model cannot fix a bad connection, so at this level only a timeout goes back to it.
        with self._recovering_from(ManagedAgentTimeout):
            async with holding_slot(shared, self._max_concurrency or 1, self._timeout) as slot:
                return await ThreadJob(work, subject=f"The tool {name}", timeout=self._timeout).aresult()

    @contextlib.contextmanager
    def _recovering_from(self, kind: type[Exception]) -> Iterator[None]:
        try:
            yield
        except kind as error:
            if isinstance(error, self._recoverable) and not isinstance(error, ModelRetry):
                raise ModelRetry(f"{type(error).__name__}: {error}") from error
            raise

    @functools.cached_property
    def _methods(self) -> dict[str, Method]:
        pinned, hidden, exposed = frozenset(self._pins), frozenset(self._hidden), frozenset(self._exposed)
        return {
            tool: Method(self._hook, name, pinned=pinned, hidden=hidden, exposed=exposed)
            for tool, name in self._method_names.items()
        }

    @functools.cached_property
    def _idle_hooks(self) -> list[Any]:
        return []

    def _new_hook(self) -> Any:
        self._check_connection()
        if http.is_http_hook(type(self._hook)):
            hook = unused_copy(self._hook)
            http.confine(hook)
            return hook
        return unused_copy(self._hook) if (self._max_concurrency or 1) > 1 else self._hook

    def _check_connection(self) -> None:
        """Look the connection up, as some hooks take a missing one to mean the worker's credentials."""
        conn_id, hook = self.conn_id, self._hook
        if is_template(conn_id):
            raise ValueError(
                f"The connection id {conn_id!r} is still a template, so nothing was sent. It is rendered "
                "once, under AgentOperator; in a plain task, pass the final id."
            )
        is_http = http.is_http_hook(type(hook))
        is_default = not self._is_rendered and conn_id == getattr(hook, "default_conn_name", None)
        if conn_id and hasattr(hook, "get_connection") and (is_http or not is_default):
            connection = hook.get_connection(conn_id)
            if is_http:
                http.check_host(hook, connection)

    def _check_methods(self) -> None:
        parameters = {name for method in self._methods.values() for name in method.parameters}
        for tool in self._methods:
            check_tool_name(tool)
        for option, names in (("hidden_arguments", self._hidden), ("exposed_arguments", self._exposed)):
            for name in sorted(set(names) - parameters):
                raise ValueError(
                    f"{option} names {name!r}, which no allowed method takes. "
                    f"Choose from {', '.join(sorted(parameters)) or 'none'}."
                )
        for name in sorted(set(self._exposed) & {*self._hidden, *self._pins}):
            raise ValueError(f"{name!r} is exposed, and also hidden or pinned. Choose one.")

    def _check_arguments(self, name: str, arguments: dict[str, Any]) -> object:
        return self._methods[name].converted(arguments)

    def _render(self, render: Callable[[str], str]) -> None:
        self._hook, self._is_rendered = unused_copy(self._hook, render(str(self.conn_id))), True

    def _identity(self) -> str:
        return f"hook-{type(self._hook).__name__}-{fingerprint(self.conn_id, self._pins, self._method_names)}"

    def _hook_label(self) -> str:
        return f"{type(self._hook).__name__}({repr(self.conn_id) if self.conn_id else ''})"


def _names(option: str, names: Collection[str]) -> list[str]:
    if isinstance(names, str) or not isinstance(names, Collection):
        raise TypeError(f"{option} must be a list of names; got {names!r}.")
    for name in names:
        check_text(f"Each of {option}", name)
    # A set's order differs from process to process, and so would the toolset's repr.
    return list(dict.fromkeys(map(str.strip, sorted(names) if isinstance(names, set | frozenset) else names)))


def _mapping(option: str, values: Mapping[str, Any] | None) -> dict[str, Any]:
    if not isinstance(values, Mapping | None):
        raise TypeError(f"{option} must be a mapping; got {type(values).__name__}.")
    return dict(values or {})


def _by_method(option: str, values: Mapping[str, str] | None, allowed: list[str]) -> dict[str, str]:
    texts = _mapping(option, values)
    for name, text in texts.items():
        if name not in allowed:
            raise ValueError(
                f"{option} names {name!r}, which is not an allowed method. Choose from {allowed}."
            )
        check_text(f"{option}[{name!r}]", text)
    return texts
