"""A write happens once, and a read's mistakes go back to the model."""

import json
import threading
import urllib.request

import pytest
import requests
from pydantic_ai import UnexpectedModelBehavior

from airflow_consult.contract import ManagedAgentTimeout
from airflow_consult.toolsets import HookToolset


class Hook:
    def __init__(self, work):
        self.work = work

    def send(self, text: str = ""):
        return self.work()

    def read(self, key: str):
        return self.work()


def tools(work, **options):
    return HookToolset(Hook(work), allowed_methods=["send", "read"], **options)


def raising(error):
    def work():
        raise error

    return work


def ends_the_task(error):
    return any(base.__name__ == "AirflowFailException" for base in type(error).__mro__)


class Unreadable(dict):
    def items(self):
        raise RuntimeError("Broken.")


@pytest.mark.parametrize("result", [None, threading.Lock(), Unreadable(a=1), map(int, "x")])
def test_a_write_that_returned_is_done_whatever_its_result(call, result):
    assert json.loads(call(tools(lambda: result), "send"))["done"] is True


def test_a_cut_result_does_not_ask_for_the_write_again(call):
    assert "do not repeat it" in call(tools(lambda: "x" * 5000, max_result_chars=500), "send")


@pytest.fixture
def stalled():
    over = threading.Event()
    yield lambda: over.wait(60)
    over.set()


def test_a_late_write_ends_the_task_without_a_retry(call, stalled):
    with pytest.raises(ManagedAgentTimeout, match="unknown whether the call took effect") as caught:
        call(tools(stalled, timeout=0.5), "send")
    assert ends_the_task(caught.value)
    assert "again" not in str(caught.value)


def test_a_late_write_that_is_recoverable_is_a_result_and_no_correction(call, stalled):
    shown = json.loads(call(tools(stalled, timeout=0.5, recoverable=TimeoutError), "send"))
    assert shown["outcome"] == "unknown"
    assert "Do not repeat it" in shown["note"]


@pytest.mark.parametrize(
    ("reply", "is_unknown"),
    [(lambda request: None, True), ((504, {}, b""), True), ((503, {}, b""), False), ((409, {}, b""), False)],
)
def test_a_write_without_an_answer_is_not_retried(call, serve, reply, is_unknown):
    server = serve({"/": reply})
    with pytest.raises(Exception, match="unknown whether" if is_unknown else "Error") as caught:
        call(tools(lambda: requests.post(server.url).raise_for_status()), "send")
    assert ends_the_task(caught.value) == is_unknown


@pytest.mark.parametrize(
    ("error", "method", "options"),
    [
        (ConnectionRefusedError(), "send", {}),
        (ConnectionResetError(), "send", {"recoverable": ()}),
        (ConnectionResetError(), "read", {}),
        (KeyError("september"), "read", {"recoverable": ()}),
        (KeyError("a bug"), "read", {}),
        (FileNotFoundError(2, "No such file", "/keys/id_rsa"), "read", {}),
        (PermissionError("september"), "read", {}),
    ],
)
def test_other_errors_end_the_run_as_they_are(call, error, method, options):
    with pytest.raises(type(error)):
        call(tools(raising(error), **options), method, **({"key": "september"} if method == "read" else {}))


@pytest.mark.parametrize(
    "error",
    [KeyError("september"), ValueError("'september' is no date"), FileNotFoundError(2, "No such file")],
)
def test_a_reads_mistake_comes_back_within_max_retries(run, error):
    wrong = [("read", {"key": "september"})]
    assert type(error).__name__ in run(tools(raising(error)), wrong)[0]
    with pytest.raises(UnexpectedModelBehavior):
        run(tools(raising(error), max_retries=1), wrong, wrong)


@pytest.mark.parametrize("get", [urllib.request.urlopen, lambda url: requests.get(url).raise_for_status()])
@pytest.mark.parametrize(("method", "arguments"), [("read", {"key": "a"}), ("send", {})])
def test_a_rejected_get_comes_back_with_its_body_whatever_the_method_is_called(
    call, serve, get, method, arguments
):
    server = serve({"/": (422, {}, b"No field 'colour'.")})
    assert "No field 'colour'." in call(tools(lambda: get(server.url)), method, **arguments)
