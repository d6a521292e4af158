from __future__ import annotations

import dataclasses
import datetime
import enum
import json
import pathlib
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import TYPE_CHECKING, Literal, NotRequired, TypedDict

import jsonschema
import pytest
from pydantic_ai import UnexpectedModelBehavior

from airflow_consult.toolsets import HookToolset

if TYPE_CHECKING:
    from decimal import Decimal

    from a_package_that_is_absent import Missing


class Colour(enum.Enum):
    RED = "red"


class View(enum.IntEnum):
    BASIC = 1
    FULL = 2


class Query(TypedDict):
    field: str
    since: NotRequired[datetime.date]
    then: NotRequired[Query]


@dataclasses.dataclass
class Point:
    x: int
    y: int = 0


class Hook:
    def get_typed(
        self,
        mode: Literal["a", "b"] = "a",
        colour: Colour = Colour.RED,
        view: View = View.BASIC,
        names: Sequence[str] = (),
        lazy: Iterable[int] | None = None,
        pair: tuple[int, str] | None = None,
        tags: set[str] | None = None,
        counts: Mapping[str, int] | None = None,
        either: int | str = 0,
        query: Query | None = None,
        point: Point | None = None,
        day: datetime.date | None = None,
        path: pathlib.Path | None = None,
        blob: bytes = b"",
        body: bytes | str = "",
        amount: Decimal | None = None,
        unknown: Missing | None = None,
        unknowns: list[Missing] | None = None,
        size=10,
        anything: dict | None = None,
        on_done: Callable[[], None] | None = None,
        extra_options: dict | None = None,
        gcp_conn_id: str = "default",
        impersonation_chain: str | None = None,
        **kwargs,
    ):
        self.got = locals()

    def needs_callback(self, callback: Callable[[int], int], value: int, /):
        return callback(value)

    def needs_connection(self, source_conn_id: str):
        return source_conn_id

    def sphinx(self, key: str):
        """
        Read a key
        from the store.

        More.

        :param key: Which key,
            in full.
        """

    def google(self, key: str):
        """Read a key from the store.
        Args:
            key (str): Which key,
                in full.
        """

    def list_open_claims(self, options: dict):
        options["changed"] = True
        return len(options)

    def get_conn(self): ...
    def get_credentials(self): ...
    def get_storage_client(self): ...
    def get_client(self, client_id: str) -> dict: ...
    def _secret(self): ...

    @property
    def conn(self):
        raise AssertionError


def typed(hook=None, **options):
    return HookToolset(
        hook or Hook(), allowed_methods=["get_typed"], tool_names={"get_typed": "typed"}, **options
    )


@pytest.mark.parametrize(
    ("name", "given", "expected"),
    [
        ("mode", "b", "b"),
        ("colour", "red", Colour.RED),
        ("view", "FULL", View.FULL),
        ("names", ["a"], ["a"]),
        ("lazy", [1], [1]),
        ("pair", [1, "a"], (1, "a")),
        ("tags", ["a"], {"a"}),
        ("counts", {"a": 1}, {"a": 1}),
        ("either", "1", "1"),
        ("query", {"field": "a", "since": "2026-01-02"}, {"field": "a", "since": datetime.date(2026, 1, 2)}),
        ("point", {"x": 1}, Point(1)),
        ("day", "2026-01-02", datetime.date(2026, 1, 2)),
        ("path", "a/b", pathlib.Path("a/b")),
        ("blob", "é", "é".encode()),
        ("blob", {"base64": "/wA="}, b"\xff\x00"),
        ("body", "é", "é"),
        ("unknown", {"a": [1]}, {"a": [1]}),
        ("size", 3, 3),
    ],
)
def test_json_becomes_what_the_method_takes(call, name, given, expected):
    tools = typed(hook := Hook())
    jsonschema.validate({name: given}, tools.reach()[0].schema)
    assert call(tools, "typed", **{name: given}) == "null"
    assert (hook.got[name], type(hook.got[name])) == (expected, type(expected))


@pytest.mark.parametrize(
    "arguments",
    [
        {"mode": "c"},
        {"view": 2},
        {"names": "a"},
        {"pair": [1]},
        {"query": {}},
        {"day": "soon"},
        {"blob": {"base64": "/w*A="}},
        {"amount": "much"},
        {"unknowns": 1},
        {"size": "big"},
        {"on_done": None},
        {"extra_options": {}},
        {"kwargs": {}},
        {"ctx": 1},
    ],
)
def test_a_wrong_argument_goes_back_to_the_model(call, arguments):
    hook = Hook()
    assert next(iter(arguments)) in call(typed(hook), "typed", **arguments)
    assert not hasattr(hook, "got")


def test_corrections_are_bounded_by_max_retries_or_else_the_agents(run):
    wrong = [[("typed", {"mode": "c"})]] * 3
    assert len(run(typed(), *wrong, retries=3)) == 3
    with pytest.raises(UnexpectedModelBehavior):
        run(typed(max_retries=2), *wrong, retries=3)


def test_arguments_stay_json_until_the_call(call):
    seen = []
    gated = typed().approval_required(lambda ctx, tool, arguments: seen.append(json.dumps(arguments)))
    call(gated, "typed", day="2026-01-02", tags=["a"])
    assert seen == ['{"day": "2026-01-02", "tags": ["a"]}']


def test_reach_shows_defaults_and_why_each_parameter_is_withheld():
    (tool,) = typed(
        pinned_arguments={"day": None}, hidden_arguments=["path"], exposed_arguments=["gcp_conn_id"]
    ).reach()
    defaults = {name: field["default"] for name, field in tool.schema["properties"].items()}
    assert (
        defaults.items() >= {"mode": "a", "colour": "red", "view": "BASIC", "gcp_conn_id": "default"}.items()
    )
    assert (tool.target, tool.pinned) == ("Hook().get_typed", ("day",))
    assert tool.withheld == {
        "path": "is hidden by the author",
        "on_done": "cannot be written as JSON",
        "extra_options": "steers the transport",
        "impersonation_chain": "chooses the connection or the identity",
        "**kwargs": "would take any argument",
    }
    assert not defaults.keys() & {"day", *tool.withheld}


@pytest.mark.parametrize(
    ("module", "transformer"),
    [
        ("pydantic_ai.profiles.openai", "OpenAIJsonSchemaTransformer"),
        ("pydantic_ai.profiles.google", "GoogleJsonSchemaTransformer"),
        ("pydantic_ai.providers.anthropic", "AnthropicJsonSchemaTransformer"),
    ],
)
def test_a_dict_stays_usable_in_each_vendors_schema(script, module, transformer):
    transform = getattr(pytest.importorskip(module, exc_type=ImportError), transformer)
    model = script()
    model.agent(HookToolset(Hook(), allowed_methods=["get_typed", "list_open_claims"])).run_sync("Go.")
    for name, arguments in {
        "get_typed": {"anything": {"a": 1}, "counts": {"a": 1}},
        "list_open_claims": {"options": {"a": 1}},
    }.items():
        tool = model.tools[name]
        jsonschema.validate(arguments, transform(tool.parameters_json_schema, strict=tool.strict).walk())


@pytest.mark.parametrize("method", ["sphinx", "google"])
def test_descriptions_come_from_the_docstring(method):
    (tool,) = HookToolset(Hook(), allowed_methods=[method]).reach()
    assert tool.description == "Read a key from the store."
    assert tool.schema == {
        "type": "object",
        "properties": {"key": {"type": "string", "description": "Which key, in full."}},
        "required": ["key"],
        "additionalProperties": False,
    }


def test_tools_are_renamed_and_described():
    tools = HookToolset(
        Hook(),
        allowed_methods=["sphinx", "list_open_claims", "get_client"],
        tool_name_prefix="crm_",
        tool_names={"sphinx": "read"},
        descriptions={"sphinx": "Read a note."},
    )
    assert [(tool.name, tool.description) for tool in tools.reach()] == [
        ("crm_read", "Read a note."),
        ("crm_list_open_claims", "List open claims"),
        ("crm_get_client", "Get client"),
    ]


def test_a_pin_can_be_any_object_and_a_call_cannot_change_it(call):
    tools = HookToolset(Hook(), allowed_methods=["needs_callback"], pinned_arguments={"callback": abs})
    assert call(tools, "needs_callback", value=-2) == "2"
    options = {"a": 1}
    tools = HookToolset(Hook(), allowed_methods=["list_open_claims"], pinned_arguments={"options": options})
    assert call(tools, "list_open_claims") == "2"
    assert options == {"a": 1}


@pytest.mark.parametrize(
    ("methods", "options", "message"),
    [
        ([], {}, "allowed_methods is empty"),
        ("typed", {}, "must be a list of names"),
        (["get_tpyed"], {}, "no method 'get_tpyed'. Did you mean 'get_typed'"),
        (["conn"], {}, "no method 'conn'"),
        (["_secret"], {}, "is private"),
        (["get_conn"], {}, "hands out a connection"),
        (["get_credentials"], {}, "hands out a connection"),
        (["get_storage_client"], {}, "hands out a connection"),
        (["needs_callback"], {}, "'callback'.*Pin it"),
        (["needs_connection"], {}, "'source_conn_id'.*Pin it"),
        (["get_typed"], {"pinned_arguments": {"kwargs": {}}}, "'kwargs' is pinned"),
        (["get_typed"], {"hidden_arguments": ["nope"]}, "hidden_arguments names 'nope'"),
        (["get_typed"], {"exposed_arguments": ["kwargs"]}, "exposed_arguments names 'kwargs'"),
        (["get_typed"], {"exposed_arguments": ["on_done"]}, "JSON cannot express"),
        (["get_typed"], {"exposed_arguments": ["day"], "hidden_arguments": ["day"]}, "Choose one"),
        (["sphinx"], {"hidden_arguments": ["key"]}, "requires 'key'.*Pin it"),
        (["get_typed"], {"tool_name_prefix": "s3."}, "'s3.get_typed' cannot name a tool"),
        (["get_typed"], {"descriptions": {"google": "x"}}, "not an allowed method"),
        (["sphinx", "google"], {"tool_names": {"sphinx": "google"}}, "two methods one name"),
        (["get_typed"], {"recoverable": (BaseException,)}, "subclasses of Exception"),
        (["get_typed"], {"timeout": 0}, "timeout must be a positive"),
    ],
)
def test_mistakes_are_refused_in_the_dag_file(methods, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        HookToolset(Hook(), allowed_methods=methods, **options)
