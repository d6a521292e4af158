"""Templated pins, narrowed types, and the methods of a hook's client."""

from __future__ import annotations

import importlib
import json
from typing import Literal

import pytest

from airflow_consult.toolsets import HookToolset, Under


class Store:
    def get_value(self, key: str, default: str = "none"):
        return [key, default]

    def flush(self, asynchronous: bool = False): ...


class Hook:
    def get_conn(self) -> Store:
        return Store()

    def get_anything(self):
        return Store()

    def list_keys(self, prefix: str | None = None, order: str = "name"):
        return [prefix, order]

    def call(self, api_method: str, acl: str | None = None, files: list[str] | None = None, **kwargs):
        return [api_method, acl, files, kwargs]

    def get_or_create(self, name: str, public: bool = False): ...


def tools(*methods, **options):
    return HookToolset(Hook(), allowed_methods=methods, **options)


def test_a_method_that_is_not_plainly_a_read_offers_only_what_it_requires():
    reach = tools("list_keys", "call", "get_or_create", exposed_arguments=["files"]).reach()
    assert [(tool.can_write, list(tool.schema["properties"])) for tool in reach] == [
        (False, ["prefix", "order"]),
        (True, ["api_method", "files"]),
        (True, ["name"]),
    ]
    assert reach[1].withheld["acl"] == "is optional, in a method that can write"


def test_pins_are_templates(call, render):
    pinned = tools("list_keys", pinned_arguments={"prefix": "{{ t }}/", "order": {"by": ["{{ t }}"]}})
    acme = render(pinned, t="acme")
    assert json.loads(call(acme, "list_keys")) == ["acme/", {"by": ["acme"]}]
    assert acme.id == tools("list_keys", pinned_arguments={"prefix": "acme/", "order": {"by": ["acme"]}}).id
    with pytest.raises(ValueError, match=r"still a template.*literal\(\)"):
        call(pinned, "list_keys")


def test_literal_keeps_a_pin_as_it_is(call, render):
    import airflow

    module = "airflow.sdk.definitions.template" if airflow.__version__ >= "3" else "airflow.utils.template"
    literal = importlib.import_module(module).literal
    kept = tools("list_keys", pinned_arguments={"prefix": literal("{{ t }}"), "order": "{{ t }}"})
    assert json.loads(call(render(kept, t="acme"), "list_keys")) == ["{{ t }}", "acme"]
    assert "{{ t }}" in call(tools("list_keys", pinned_arguments={"prefix": literal("{{ t }}")}), "list_keys")


def test_argument_types_narrow_a_parameter_or_declare_one(call):
    narrow = tools("call", argument_types={"api_method": Literal["chat.postMessage"], "json": dict})
    assert list(narrow.reach()[0].schema["properties"]) == ["api_method", "json"]
    assert json.loads(call(narrow, "call", api_method="chat.postMessage", json={"a": 1}))[3] == {
        "json": {"a": 1}
    }
    assert "chat.postMessage" in call(narrow, "call", api_method="chat.delete")
    assert "headers" in call(narrow, "call", api_method="chat.postMessage", headers={})


@pytest.mark.parametrize(
    "arguments", [{}, {"prefix": None}, {"prefix": "acme"}, {"prefix": "acme/../globex/"}]
)
def test_under_cannot_be_left_out_or_left(call, render, arguments):
    acme = render(tools("list_keys", argument_types={"prefix": Under("{{ t }}/")}), t="acme")
    assert '["prefix"]' in "".join(call(acme, "list_keys", **arguments).split())
    assert json.loads(call(acme, "list_keys", prefix="acme/2026"))[0] == "acme/2026"
    assert acme.reach()[0].schema["properties"]["prefix"]["description"] == "Must start with acme/"


def test_under_holds_each_item_of_a_list(call):
    narrow = tools("call", argument_types={"files": Under("out")})
    assert json.loads(call(narrow, "call", api_method="a", files=["out/a"]))[2] == ["out/a"]
    assert "starts with 'out/'" in call(narrow, "call", api_method="a", files=["out/a", "in/b"])


@pytest.mark.parametrize("tenant", ["", ".."])
def test_a_template_cannot_widen_under(render, tenant):
    with pytest.raises(ValueError, match="too wide"):
        render(tools("list_keys", argument_types={"prefix": Under("data/{{ t }}/")}), t=tenant)


@pytest.mark.parametrize(("kind", "required"), [(Literal["name", "size"], []), (Literal["size"], ["order"])])
def test_a_default_that_the_author_has_not_listed_is_not_used(kind, required):
    assert (
        tools("list_keys", argument_types={"order": kind}).reach()[0].schema.get("required", []) == required
    )


def test_a_method_of_the_client_is_a_tool(call):
    client = tools("get_conn.get_value", "get_conn.flush")
    assert [(tool.name, tool.can_write, tool.target) for tool in client.reach()] == [
        ("get_value", False, "Hook().get_conn.get_value"),
        ("flush", True, "Hook().get_conn.flush"),
    ]
    assert call(client, "get_value", key="a") == '["a","none"]'


@pytest.mark.parametrize(
    ("method", "options", "message"),
    [
        ("get_conn.get_valeu", {}, "Store has no method 'get_valeu'. Did you mean 'get_value'"),
        ("get_con.get_value", {}, "Hook has no method 'get_con'"),
        ("get_conn._pool", {}, "is private"),
        ("get_conn.a.b", {}, "goes too deep"),
        ("get_anything.scan", {}, "cannot be found without connecting"),
        ("list_keys", {"argument_types": {"prefx": str}}, "argument_types names 'prefx'"),
        ("list_keys", {"argument_types": {"prefix": "acme/"}}, "must be a type"),
        ("list_keys", {"argument_types": {"prefix": Store}}, "JSON cannot express"),
        (
            "list_keys",
            {"argument_types": {"prefix": Under("a")}, "pinned_arguments": {"prefix": "b"}},
            "Choose one",
        ),
        ("list_keys", {"allow_writes": "no"}, "must be True or False"),
    ],
)
def test_mistakes_are_refused_in_the_dag_file(method, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        tools(method, **options)


class Lists:
    def push(self, name: str, *values):
        return [name, values]


def test_argument_types_can_declare_star_args(call):
    tools = HookToolset(Lists(), allowed_methods=["push"], argument_types={"values": list[int]})
    assert call(tools, "push", name="a", values=[1, 2]) == '["a",[1,2]]'
    with pytest.raises(TypeError, match=r"takes \*values"):
        HookToolset(Lists(), allowed_methods=["push"], argument_types={"values": str})


def test_a_prefix_that_is_still_a_template_fails_the_run(call):
    with pytest.raises(ValueError, match="still a template"):
        call(tools("list_keys", argument_types={"prefix": Under("{{ t }}/")}), "list_keys", prefix="acme/")


@pytest.mark.parametrize("template", ["{{ t }}/", "teams/t_{{ t }}/", "{{ t if t != None else t }}/"])
def test_a_null_is_no_prefix(render, template):
    for options in (
        {"argument_types": {"prefix": Under(template)}},
        {"pinned_arguments": {"prefix": template}},
    ):
        with pytest.raises(ValueError, match="is None"):
            render(tools("list_keys", **options), t=None)
        render(tools("list_keys", **options), t="Nonesuch")
