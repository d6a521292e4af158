"""Each tenant has a hook of its own, with the author's settings and checked connections."""

import copy
import functools
import json
import pickle
import socket
import threading

import attrs
import cachetools
import pytest

from airflow_consult.toolsets import HookToolset


class Client:
    def __init__(self, conn_id):
        self.conn_id, self.lock = conn_id, threading.Lock()


class CachingHook:
    """Caches in each way that real hooks do."""

    conn_name_attr = "api_conn_id"

    def __init__(self, api_conn_id, cache=None):
        self.api_conn_id = self._same_id = api_conn_id
        self.label, self.dry = f"tenant {api_conn_id}", False
        self._client, self._given, self._local = None, cache if cache is not None else {}, threading.local()
        self._timed = cachetools.TTLCache(4, 60)
        self._memoized = functools.lru_cache(lambda: Client(self.api_conn_id))

    @functools.cached_property
    def cached(self):
        return Client(self.api_conn_id)

    def dry_run(self):
        self.dry = True
        return self

    def get_state(self):
        self._client = self._client or Client(self.api_conn_id)
        caches = self._given, self._timed, vars(self._local)
        clients = [cache.setdefault("client", Client(self.api_conn_id)) for cache in caches]
        clients += self._client, self.cached, self._memoized()
        return [*{self._same_id, *(client.conn_id for client in clients)}, self.label, self.dry]


def state_tools(hook, **options):
    return HookToolset(hook, allowed_methods=["get_state"], **options)


def test_tenants_share_no_cache_and_keep_the_hooks_settings(call, render):
    given = {}
    tools = state_tools(CachingHook("{{ tenant }}", cache=given).dry_run())
    for tenant in ("acme", "globex"):
        assert json.loads(call(render(tools, tenant=tenant), "get_state")) == [
            tenant,
            f"tenant {tenant}",
            True,
        ]
    assert given == {}


def test_what_happens_to_a_hook_later_does_not_reach_its_copies(call, render):
    tools = state_tools(hook := CachingHook("{{ tenant }}"))
    hook._client = Client("the worker's")
    assert json.loads(call(render(tools, tenant="acme"), "get_state"))[:-2] == ["acme"]


class Slotted:
    __slots__ = ("conn_id",)

    def __init__(self, conn_id):
        self.conn_id = conn_id

    def get_state(self):
        return self.conn_id


@attrs.frozen
class Frozen:
    conn_id: str

    def get_state(self):
        return self.conn_id


class NamedOtherwise:
    conn_name_attr = "ssh_conn_id"

    def __init__(self, conn_id):
        self.settings = {"source": conn_id}

    def get_state(self):
        return self.settings["source"]


@pytest.mark.parametrize("kind", [Slotted, Frozen, NamedOtherwise])
def test_an_id_is_rendered_wherever_the_hook_keeps_it(call, render, kind):
    tools = state_tools(kind("db_{{ tenant }}"), max_concurrency=2)
    acme, globex = (render(tools, tenant=tenant) for tenant in ("acme", "globex"))
    assert (call(acme, "get_state"), call(globex, "get_state")) == ('"db_acme"', '"db_globex"')
    assert acme.id != globex.id


@pytest.mark.parametrize(("conn_id", "options"), [("{{ tenant }}", {}), ("db", {"max_concurrency": 2})])
def test_a_hook_that_cannot_be_copied_is_refused_with_the_remedy(call, conn_id, options):
    with socket.socket() as sock:
        with pytest.raises(TypeError, match=r"holds a socket.*functools.partial\(CachingHook"):
            state_tools(CachingHook(conn_id, cache={"socket": sock}), **options)
        assert "tenant db" in call(state_tools(CachingHook("db", cache={"socket": sock})), "get_state")


@pytest.fixture
def hooks(base_hook, connection, _database):
    """Two hooks: one with further ids, and one that connects in its constructor."""
    for name in ("main", "store_acme"):
        connection(name, host=f"{name}.invalid")

    class Outer(base_hook):
        conn_name_attr = "conn_id"

        def __init__(self, conn_id, inner=None, aws_conn_id="aws_default", other="Dear {{ name }}"):
            self.conn_id, self.inner, self.aws_conn_id, self.other = conn_id, inner, aws_conn_id, other

        def get_state(self):
            return [self.inner and self.inner.conn_id, self.aws_conn_id, self.other]

    class Eager(base_hook):
        conn_name_attr, built = "eager_conn_id", []

        def __init__(self, eager_conn_id="main", database=None):
            self.eager_conn_id, self.database = eager_conn_id, database
            self.connection = self.get_connection(eager_conn_id)
            self.built.append(eager_conn_id)

        def get_state(self, suffix: str = ""):
            return [self.connection.host + suffix, self.database]

    return Outer, Eager


@pytest.mark.parametrize("place", ["inner", "aws_conn_id", "other"])
def test_every_id_in_a_hook_is_rendered_and_checked(call, render, hooks, place):
    outer, _ = hooks
    tools = state_tools(
        outer("main", **{place: outer("store_{{ t }}") if place == "inner" else "store_{{ t }}"})
    )
    assert "store_acme" in json.loads(call(render(tools, t="acme"), "get_state"))
    with pytest.raises(Exception, match="store_nobody"):
        call(render(tools, t="nobody"), "get_state")
    with pytest.raises(ValueError, match="still a template"):
        call(tools, "get_state")


def test_a_second_id_is_checked_unless_it_is_the_default(call, hooks):
    outer, _ = hooks
    assert json.loads(call(state_tools(outer("main")), "get_state")) == [
        None,
        "aws_default",
        "Dear {{ name }}",
    ]
    with pytest.raises(Exception, match="typo"):
        call(state_tools(outer("main", aws_conn_id="typo")), "get_state")


def test_a_partial_is_built_in_the_task_with_its_arguments_rendered(call, render, hooks):
    _, eager = hooks
    tools = copy.deepcopy(state_tools(functools.partial(eager, "store_{{ t }}", database="db of {{ t }}")))
    acme = render(tools, t="acme")
    assert (acme.conn_id, list(acme.reach()[0].schema["properties"]), eager.built) == (
        "store_acme",
        ["suffix"],
        [],
    )
    assert json.loads(call(acme, "get_state", suffix="!")) == ["store_acme.invalid!", "db of acme"]
    assert acme.id != render(tools, t="globex").id


def test_a_partial_has_the_id_and_the_repr_of_the_hook_that_it_replaces():
    built, deferred = (
        state_tools(hook) for hook in (Slotted("db"), functools.partial(Slotted, conn_id="db"))
    )
    assert repr(built) == repr(deferred) == repr(pickle.loads(pickle.dumps(deferred)))


@pytest.mark.parametrize(
    ("hook", "message"),
    [
        (Slotted, "must be an instance"),
        (lambda: Slotted("db"), "must be an instance"),
        (functools.partial(lambda: Slotted("db")), "must be of a hook's class"),
        (functools.partial(Slotted, con_id="db"), "Slotted cannot be built from this partial"),
    ],
)
def test_anything_else_is_refused_in_the_dag_file(hook, message):
    with pytest.raises(TypeError, match=message):
        state_tools(hook)


class Mailbox:
    """Keeps its client after closing it, as ImapHook does."""

    def __init__(self, events):
        self.events, self.client = events, None

    def __enter__(self):
        self.client = self.client or Client("open")
        self.events.append("entered")

    def __exit__(self, *details):
        self.client.conn_id = "closed"
        self.events.append("left")
        raise OSError("The server has gone.")

    def get_state(self):
        yield self.client.conn_id


class AsyncMailbox(Mailbox):
    async def __aenter__(self):
        self.events.append("awaited")
        self.__enter__()

    async def __aexit__(self, *details):
        self.__exit__(*details)

    async def get_state(self):
        return [self.client.conn_id]


@pytest.mark.parametrize(("kind", "each"), [(Mailbox, []), (AsyncMailbox, ["awaited"])])
def test_a_context_manager_is_entered_and_left_for_each_call(run, kind, each):
    assert run(state_tools(kind(events := [])), [("get_state", {})] * 2) == ['["open"]'] * 2
    assert events == [*each, "entered", "left"] * 2
