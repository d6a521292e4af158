"""The tests that every vendor's hook must pass. They need pytest: the ``conformance`` extra.

Subclass :class:`ManagedAgentConformance` in a test module, and say how to start the platform's emulator and
how to bind an agent. If the agent lacks sessions or background runs, one test checks that a request for them
is refused, and the other tests of that capability are skipped. So are those of a fault that the emulator
cannot stage.
"""

import asyncio
import contextlib
import copy
import itertools
import multiprocessing
import pickle
import socket
import threading
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from typing import Any

import pytest

from airflow_consult.contract import (
    BoundManagedAgent,
    FailoverManagedAgentClient,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentRequest,
    ManagedAgentResponse,
    ManagedAgentRun,
    ManagedAgentTimeout,
    bucket_of,
)
from airflow_consult.devkit.emulators import Emulator, Failure, Reply
from airflow_consult.devkit.scripted import ScriptedClient

__all__ = ["ManagedAgentConformance", "eventually"]

CONN_ID = "conformance"
PROMPT = 'Is claim 4411 of "Zoë" covered?'
ANSWER = 'Café ✓ 承認 🙂 {"covered"\u2028in full.\nPay 4411.'
REQUEST = ManagedAgentRequest(prompt=PROMPT, timeout=60)
# How long to wait for something that should take a second at most. Generous, for busy machines.
PATIENCE_SECONDS = 10.0

_earlier_threads: list[threading.Thread] = []  # Another test's releases may still be trying.


def eventually(condition: Callable[[], object]) -> bool:
    """Tell whether ``condition`` comes true soon."""
    give_up = time.monotonic() + PATIENCE_SECONDS
    while not condition() and time.monotonic() < give_up:
        time.sleep(0.01)
    return bool(condition())


class ManagedAgentConformance(ABC):
    """The contract's promises, as tests. To waive one, override it with an ``xfail`` mark and a reason."""

    @abstractmethod
    def create_emulator(self) -> Emulator:
        """Return the platform's emulator, not yet started."""

    @abstractmethod
    def bind(self, emulator: Emulator, conn_id: str, **options: Any) -> BoundManagedAgent:
        """Return ``hook.agent(emulator.agent_id, **options)`` for a new hook on ``conn_id``."""

    def __init_subclass__(cls) -> None:
        for name, test in vars(cls).items():
            if name.startswith("test_") and name in vars(ManagedAgentConformance):
                marks = getattr(test, "pytestmark", [])
                if not any(mark.name == "xfail" and mark.kwargs.get("reason") for mark in marks):
                    raise TypeError(
                        f"{cls.__name__}.{name} replaces a promise. Mark it xfail, with a reason."
                    )

    @pytest.fixture
    def emulator(self, monkeypatch: pytest.MonkeyPatch) -> Iterator[Emulator]:
        _earlier_threads[:] = threading.enumerate()
        with self.create_emulator() as emulator:
            _connect(emulator, monkeypatch)
            yield emulator

    @pytest.fixture
    def agent(self, emulator: Emulator) -> BoundManagedAgent:
        return self.bind(emulator, CONN_ID)

    @pytest.fixture
    def warm_agent(self, emulator: Emulator, agent: BoundManagedAgent) -> BoundManagedAgent:
        """An agent that has answered once, so that a short deadline is not spent on imports."""
        agent.invoke(REQUEST)
        emulator.invocations.clear()
        return agent

    # Binding an agent does no I/O, and the result can be copied.

    def test_binding_needs_no_connection(self, emulator: Emulator) -> None:
        """Look nothing up in a constructor, in ``resolve_agent`` or in ``get_agent_capabilities``."""
        agent = self.bind(emulator, "not_yet_defined")
        assert agent.ref.platform == agent.hook.agent_platform
        assert agent.capabilities is not None

    def test_copies_and_pickles_before_and_after_use(self, agent: BoundManagedAgent) -> None:
        """Keep clients and locks out of the hook's state, and memory addresses out of its repr."""
        before = repr(agent)
        for _ in ("before use", "after use"):
            for twin in (copy.deepcopy(agent), pickle.loads(pickle.dumps(agent))):
                assert repr(twin) == before
                assert twin.invoke(REQUEST).text == agent.invoke(REQUEST).text
        assert " at 0x" not in before

    # A call gives the whole final answer, or raises.

    @pytest.mark.parametrize("form", ["answer", "stream"])
    @pytest.mark.parametrize("piece", [1_000_000, 7])
    def test_gives_the_final_answer_alone(
        self, emulator: Emulator, agent: BoundManagedAgent, form: str, piece: int
    ) -> None:
        """Keep reasoning, progress and tool steps out of ``text``, wherever the chunks are split."""
        emulator.script(getattr(emulator, form)(ANSWER).in_pieces(piece))
        response = agent.invoke(REQUEST)
        assert response.text == ANSWER
        assert response.raw is not None
        assert response.answered_by == agent.ref
        assert [invocation.prompt for invocation in emulator.invocations] == [PROMPT]

    def test_reports_what_it_declares(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        emulator.script(emulator.stream(ANSWER))
        response = agent.invoke(REQUEST)
        assert (response.usage is not None) == agent.capabilities.usage
        assert (response.trace_ref is not None) == agent.capabilities.trace

    def test_sends_messages(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        agent.invoke(ManagedAgentRequest(messages=[{"role": "user", "content": PROMPT}]))
        assert emulator.invocations[0].prompt == PROMPT

    @pytest.mark.parametrize("fault", ["empty", "crashed", "cut"])
    def test_half_an_answer_is_an_error(
        self, emulator: Emulator, agent: BoundManagedAgent, fault: str
    ) -> None:
        """A reply can fail after its status of 200. Never return the text that came before the fault."""
        replies = {
            "empty": emulator.answer(""),
            "crashed": emulator.crashed(),
            "cut": emulator.stream(ANSWER).cut(),
        }
        emulator.script(replies[fault])
        assert bucket_of(_error_from(agent)) in (
            ["transient"] if fault == "cut" else ["terminal", "transient"]
        )
        assert len(emulator.invocations) == 1
        assert not emulator.open_sessions

    # Each error is a rejection, terminal or transient, and a request is sent only once.

    @pytest.mark.parametrize("kind", ["bad_request", "bad_credentials", "forbidden", "not_found"])
    def test_terminal_errors(self, emulator: Emulator, agent: BoundManagedAgent, kind: Failure) -> None:
        emulator.script(emulator.failure(kind))
        error = _error_from(agent)
        assert isinstance(error, ManagedAgentInvocationError)
        assert agent.ref.name in str(error)
        assert PROMPT not in str(error)
        assert len(emulator.invocations) == 1

    @pytest.mark.parametrize("kind", ["throttled", "unavailable"])
    def test_transient_errors(self, emulator: Emulator, agent: BoundManagedAgent, kind: Failure) -> None:
        """Let the SDK's error through, and turn its retries off."""
        emulator.script(emulator.failure(kind))
        error = _error_from(agent)
        assert bucket_of(error) == "transient"
        assert agent.ref.name in " ".join([str(error), *getattr(error, "__notes__", ())])
        assert len(emulator.invocations) == 1
        assert not emulator.open_sessions

    def test_busy_is_transient(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        with _skipping_if_it_cannot_be_staged():
            emulator.script(emulator.busy())
        assert bucket_of(_error_from(agent)) == "transient"
        assert len(emulator.invocations) == 1

    def test_a_block_is_a_rejection(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        emulator.script(emulator.blocked())
        assert isinstance(_error_from(agent), ManagedAgentRejected)
        assert not emulator.open_sessions

    @pytest.mark.parametrize(
        ("kind", "fails_over"), [("throttled", True), ("bad_credentials", True), ("unavailable", False)]
    )
    def test_tells_whether_the_agent_may_have_acted(
        self, emulator: Emulator, agent: BoundManagedAgent, kind: Failure, fails_over: bool
    ) -> None:
        """Send under ``call.sending()``, and report a refusal with ``call.turned_away()``."""
        emulator.script(emulator.failure(kind))
        assert _fails_over_at_most_once(agent) == fails_over

    def test_a_refused_connection_never_ran(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        emulator.stop()
        assert bucket_of(_error_from(agent)) == "transient"
        assert _fails_over_at_most_once(agent)

    # The timeout limits the whole call, however slowly the reply arrives.

    @pytest.mark.parametrize(
        "fault", [Reply.stalled, Reply.stalled_midway, Reply.dripping], ids=lambda f: f.__name__
    )
    def test_the_deadline_holds(
        self, emulator: Emulator, warm_agent: BoundManagedAgent, fault: Callable[[Reply], Reply]
    ) -> None:
        """At the deadline, close the socket, end the thread and release the session."""
        emulator.script(fault(emulator.stream(ANSWER * 10)))
        start = time.monotonic()
        assert isinstance(_error_from(warm_agent, replace(REQUEST, timeout=1)), ManagedAgentTimeout)
        assert time.monotonic() - start < PATIENCE_SECONDS
        assert len(emulator.invocations) == 1
        _assert_nothing_is_left(emulator)

    def test_cancelling_aborts_the_call(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        emulator.script(emulator.answer(ANSWER).stalled())

        async def cancel_in_mid_call() -> None:
            task = asyncio.create_task(agent.ainvoke(REQUEST))
            assert await asyncio.to_thread(eventually, lambda: emulator.invocations)
            await asyncio.sleep(0.3)  # A background run can be cancelled only once its id has come back.
            task.cancel()
            with pytest.raises(asyncio.CancelledError):
                await task

        asyncio.run(cancel_in_mid_call())
        _assert_nothing_is_left(emulator)

    @pytest.mark.parametrize("in_group", [False, True])
    def test_a_call_holds_one_thread(
        self,
        emulator: Emulator,
        warm_agent: BoundManagedAgent,
        in_group: bool,
        monkeypatch: pytest.MonkeyPatch,
    ) -> None:
        """Make every request, polls and releases included, on the thread that ``consult`` is called on."""
        started: list[str] = []
        start = threading.Thread.start

        def counted_start(thread: threading.Thread) -> None:
            started.append(thread.name)
            start(thread)

        monkeypatch.setattr(threading.Thread, "start", counted_start)
        emulator.script(emulator.answer(ANSWER).after(0.1))
        group = FailoverManagedAgentClient([warm_agent, ScriptedClient("standby")])
        assert asyncio.run((group if in_group else warm_agent).ainvoke(REQUEST)).text == ANSWER
        assert started.count("airflow-consult") == 1

    def test_parallel_first_calls_do_not_cross(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        emulator.script(lambda invocation: emulator.answer(f"To {invocation.prompt}").after(0.1))
        prompts = [f"question {number}" for number in range(16)]
        with ThreadPoolExecutor(len(prompts)) as pool:
            texts = list(pool.map(lambda prompt: agent.invoke(replace(REQUEST, prompt=prompt)).text, prompts))
        assert texts == [f"To {prompt}" for prompt in prompts]
        assert not emulator.open_sessions

    # A connection is never shared with another process, or trusted after a long silence.

    def test_forked_processes_get_their_own_answers(self, warm_agent: BoundManagedAgent) -> None:
        """Keep clients in ``cached``, which builds them again after a fork."""

        def ask(process: int) -> None:
            for prompt in (f"Question {process}.{number}" for number in range(10)):
                assert warm_agent.invoke(replace(REQUEST, prompt=prompt, timeout=20)).text.endswith(prompt)

        children = [multiprocessing.get_context("fork").Process(target=ask, args=[n]) for n in range(3)]
        for child in children:
            child.start()
        ask(len(children))
        for child in children:
            child.join(REQUEST.timeout)
            child.kill()
        assert [child.exitcode for child in children] == [0] * len(children)

    def test_a_connection_that_lay_idle_is_not_used(
        self, emulator: Emulator, warm_agent: BoundManagedAgent, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        with _skipping_if_it_cannot_be_staged():
            emulator.forget_connections()
        monotonic = time.monotonic
        monkeypatch.setattr(time, "monotonic", lambda: monotonic() + 200)
        assert warm_agent.invoke(REQUEST).text.endswith(PROMPT)

    @pytest.mark.skipif(not hasattr(socket, "TCP_KEEPIDLE"), reason="It reads a socket option of Linux.")
    def test_a_silent_connection_is_probed(
        self, agent: BoundManagedAgent, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        """Connect on the thread that ``consult`` is called on."""
        first_probes, connect = [], socket.socket.connect

        def observed_connect(sock: socket.socket, address: Any) -> None:
            connect(sock, address)
            is_on = sock.getsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE)
            first_probes.append(is_on and sock.getsockopt(socket.IPPROTO_TCP, socket.TCP_KEEPIDLE))

        monkeypatch.setattr(socket.socket, "connect", observed_connect)
        agent.invoke(REQUEST)
        if not first_probes:
            pytest.skip("The hook opens no socket in Python.")
        assert all(0 < seconds <= 60 for seconds in first_probes)

    # Only the named connection is used, and no option changes the agent or account.

    @pytest.mark.parametrize("conn_id", ["no_such_connection", "tenant_{{ params.name }}", ""])
    def test_an_unusable_connection_id_sends_nothing(self, emulator: Emulator, conn_id: str) -> None:
        error = _error_from(self.bind(emulator, conn_id))
        assert isinstance(error, ManagedAgentInvocationError)
        assert repr(conn_id) in str(error)
        assert not emulator.invocations

    def test_a_rendered_copy_uses_its_own_connection(
        self, emulator: Emulator, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        template = self.bind(emulator, "{{ tenant }}")
        with self.create_emulator() as other:
            _connect(other, monkeypatch, "other")
            template.rendered(lambda _: "other").invoke(REQUEST)
            assert (len(emulator.invocations), len(other.invocations)) == (0, 1)
        assert "{{ tenant }}" in repr(template)

    @pytest.mark.parametrize("kind", ["bad_credentials", "forbidden"])
    def test_the_connection_is_read_again_after_a_refusal(
        self,
        emulator: Emulator,
        warm_agent: BoundManagedAgent,
        monkeypatch: pytest.MonkeyPatch,
        kind: Failure,
    ) -> None:
        """Raise such an error through ``no_access``, as ``judge`` does."""
        emulator.script(emulator.failure(kind))
        with self.create_emulator() as corrected:
            _connect(corrected, monkeypatch)
            _error_from(warm_agent)
            assert warm_agent.invoke(REQUEST).text.endswith(PROMPT)

    def test_credentials_may_change_while_the_agent_works(
        self, emulator: Emulator, agent: BoundManagedAgent, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        """Take the credentials from ``cached`` or ``connected`` for each request, releases included."""

        def rotate() -> None:
            emulator.rotate_credentials()
            _connect(emulator, monkeypatch)

        def rotate_and_answer(_: object) -> Reply:
            rotate()
            return emulator.answer(ANSWER)

        with _skipping_if_it_cannot_be_staged():
            rotate()
        emulator.script(rotate_and_answer)
        assert agent.invoke(REQUEST).text == ANSWER
        assert not emulator.open_sessions

    def test_an_unknown_option_sends_nothing(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        with pytest.raises(ValueError, match="other_account"):
            self.bind(emulator, CONN_ID, other_account="1")
        with pytest.raises(ValueError, match="other_account"):
            agent.invoke(replace(REQUEST, vendor_options={"other_account": "1"}))
        assert not emulator.invocations

    # We release what we open, and only that.

    def test_a_one_off_call_leaves_nothing_open(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        agent.invoke(REQUEST)
        assert not emulator.open_sessions

    def test_a_kept_session_is_released_if_the_call_fails(self, emulator: Emulator) -> None:
        """Register it with ``call.release_session``: without an answer, nobody learns its id."""
        agent = self.bind(emulator, CONN_ID, keep_session=True)
        if not agent.capabilities.sessions:
            pytest.skip("The agent keeps no conversations.")
        emulator.script(emulator.crashed())
        _error_from(agent)
        assert not emulator.open_sessions

    @pytest.mark.parametrize("stalls", [False, True])
    def test_a_failed_release_costs_no_answer(
        self, emulator: Emulator, warm_agent: BoundManagedAgent, stalls: bool
    ) -> None:
        failure = emulator.failure("forbidden")
        emulator.release_reply = failure.stalled() if stalls else failure
        emulator.script(emulator.answer(ANSWER))
        assert warm_agent.invoke(replace(REQUEST, timeout=3)).text == ANSWER

    def test_a_release_is_repeated_after_a_passing_failure(
        self, emulator: Emulator, warm_agent: BoundManagedAgent
    ) -> None:
        emulator.release_reply = emulator.failure("unavailable")
        threading.Timer(0.3, setattr, [emulator, "release_reply", None]).start()
        emulator.script(emulator.blocked())
        _error_from(warm_agent)
        assert not emulator.open_sessions

    def test_a_conversation_continues_or_is_refused(
        self, emulator: Emulator, agent: BoundManagedAgent
    ) -> None:
        """Return a kept session's id, accept it in later requests, and leave that session open."""
        if not agent.capabilities.sessions:
            with pytest.raises(ValueError, match="session_id"):
                agent.invoke(replace(REQUEST, session_id="earlier"))
            return
        first = agent.invoke(replace(REQUEST, vendor_options={"keep_session": True}))
        kept = set(emulator.open_sessions)
        second = agent.invoke(replace(REQUEST, session_id=first.session_id))
        agent.invoke(replace(REQUEST, session_id=second.session_id))
        sessions = {invocation.session_id for invocation in emulator.invocations}
        assert len(sessions) == 1
        assert None not in sessions
        assert kept <= emulator.open_sessions

    # Replies are bounded.

    def test_an_endless_reply_is_refused(self, emulator: Emulator) -> None:
        reply = emulator.stream(ANSWER)
        endless = itertools.chain(reply.cut().chunks, itertools.repeat(b"x" * 65_536))
        emulator.script(replace(reply, chunks=endless))
        error = _error_from(self.bind(emulator, CONN_ID, max_response_bytes=500_000))
        assert isinstance(error, ManagedAgentInvocationError)
        assert "max_response_bytes" in str(error)
        _assert_nothing_is_left(emulator)

    # Background runs.

    def test_an_undeclared_background_run_is_refused(
        self, emulator: Emulator, agent: BoundManagedAgent
    ) -> None:
        if agent.capabilities.background:
            pytest.skip("The agent has background runs.")
        with pytest.raises(ValueError, match="background"):
            agent.submit(REQUEST)
        assert not emulator.invocations

    def test_a_run_is_polled_from_another_process(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        """Put all that a poll needs in the run's ids, and let a repeated poll give the same result."""
        _skip_without_background_runs(agent)
        emulator.script(emulator.answer(ANSWER).after(0.2))
        run = _submitted(agent)
        stranger = self.bind(emulator, CONN_ID)
        assert [_polled_to_the_end(stranger, run).text for _ in range(2)] == [ANSWER, ANSWER]
        stranger.release(run)
        assert len(emulator.invocations) == 1
        assert not emulator.open_sessions

    def test_a_run_is_cancelled(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        _skip_without_background_runs(agent)
        emulator.script(emulator.answer(ANSWER).stalled())
        run = _submitted(agent)
        assert agent.poll(run) is None
        assert emulator.open_sessions
        self.bind(emulator, CONN_ID).cancel(run)
        assert not emulator.open_sessions

    def test_a_run_outlasts_an_outage(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        _skip_without_background_runs(agent)
        emulator.script(emulator.answer(ANSWER).stalled())
        run = _submitted(agent)
        emulator.stop()
        assert agent.poll(run) is None

    def test_a_run_outlasts_a_secrets_backend_that_is_away(
        self, emulator: Emulator, agent: BoundManagedAgent, monkeypatch: pytest.MonkeyPatch
    ) -> None:
        _skip_without_background_runs(agent)
        emulator.script(emulator.answer(ANSWER).after(0.1))
        run, stranger = _submitted(agent), self.bind(emulator, "away")
        assert stranger.poll(run) is None
        _connect(emulator, monkeypatch, "away")
        assert _polled_to_the_end(stranger, run).text == ANSWER

    def test_a_failed_run_ends_the_polling(self, emulator: Emulator, agent: BoundManagedAgent) -> None:
        """Set ``call.run_ended``, or a transient failure of the run looks like a poll worth repeating."""
        _skip_without_background_runs(agent)
        emulator.script(emulator.crashed().after(0.1))
        run = _submitted(agent)
        with pytest.raises(Exception, match=agent.ref.platform):
            _polled_to_the_end(agent, run)


def _error_from(agent: BoundManagedAgent, request: ManagedAgentRequest = REQUEST) -> Exception:
    try:
        response = agent.invoke(request)
    except Exception as error:
        return error
    pytest.fail(f"Expected an error; got the answer {response.text[:200]!r}.")


def _fails_over_at_most_once(agent: BoundManagedAgent) -> bool:
    standby = ScriptedClient(ANSWER)
    try:
        FailoverManagedAgentClient([agent, standby], at_most_once=True).invoke(REQUEST)
    except Exception:
        assert not standby.requests
    return bool(standby.requests)


def _assert_nothing_is_left(emulator: Emulator) -> None:
    assert not emulator.open_sessions, "A session was left open."
    assert eventually(lambda: not emulator.in_flight), "A socket was left open."
    assert eventually(lambda: not _our_threads()), "A thread was left running."


def _our_threads() -> list[threading.Thread]:
    return [t for t in threading.enumerate() if t.name == "airflow-consult" and t not in _earlier_threads]


def _connect(emulator: Emulator, monkeypatch: pytest.MonkeyPatch, conn_id: str = CONN_ID) -> None:
    for name, value in emulator.environment(conn_id).items():
        monkeypatch.setenv(name, value)


@contextlib.contextmanager
def _skipping_if_it_cannot_be_staged() -> Iterator[None]:
    try:
        yield
    except NotImplementedError:
        pytest.skip("The emulator cannot stage this.")


def _skip_without_background_runs(agent: BoundManagedAgent) -> None:
    if not agent.capabilities.background:
        pytest.skip("The agent has no background runs.")


def _submitted(agent: BoundManagedAgent) -> ManagedAgentRun:
    run = agent.submit(REQUEST)
    assert isinstance(run, ManagedAgentRun)
    assert PROMPT not in run.ids.values()
    return ManagedAgentRun(dict(run.ids))


def _polled_to_the_end(agent: BoundManagedAgent, run: ManagedAgentRun) -> ManagedAgentResponse:
    give_up = time.monotonic() + PATIENCE_SECONDS
    while (response := agent.poll(run)) is None:
        if time.monotonic() > give_up:
            pytest.fail("The run never ended.")
        time.sleep(0.02)
    return response
