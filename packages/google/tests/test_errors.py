"""Which bucket each of the platform's errors falls in, and what its message says."""

import traceback

import pytest
from google.api_core import exceptions

from airflow_consult.contract import ManagedAgentError, ManagedAgentInvocationError, bucket_of
from airflow_consult.devkit.conformance import eventually
from airflow_consult.devkit.emulators import Reply

FAILED = "Reasoning Engine Execution failed.\nPlease refer to our documentation.\nError Details: "


def status(name, message):
    return Reply.json({"error": {"status": name, "message": message}}, status=400)


@pytest.mark.parametrize(
    ("name", "message", "bucket"),
    [
        ("FAILED_PRECONDITION", FAILED, "terminal"),
        ("FAILED_PRECONDITION", FAILED + '{"detail":"Service Unavailable"}', "transient"),
        ("FAILED_PRECONDITION", FAILED + "Exception: 429 RESOURCE_EXHAUSTED.", "transient"),
        ("FAILED_PRECONDITION", FAILED + "KeyError\nRequest Data: 503 Service Unavailable", "terminal"),
        ("FAILED_PRECONDITION", "Billing is disabled.", "terminal"),
        ("UNIMPLEMENTED", "Received http2 header with status: 404", "terminal"),
        ("OUT_OF_RANGE", "Too long.", "terminal"),
        ("INTERNAL", "Internal error.", "transient"),
        ("DEADLINE_EXCEEDED", "Deadline expired.", "transient"),
        ("UNKNOWN", "Stream removed.", "transient"),
    ],
)
def test_bucket(start, ask, name, message, bucket):
    start(framework="custom").script(status(name, message))
    with pytest.raises((ManagedAgentError, exceptions.GoogleAPICallError)) as caught:
        ask()
    assert bucket_of(caught.value) == bucket
    assert not caught.value.never_ran


def test_a_throttle_is_the_sdks_own_error(emulator, ask):
    emulator.script(emulator.failure("throttled"))
    with pytest.raises(exceptions.ResourceExhausted):
        ask()


def test_a_wrong_input_key_is_named_and_the_request_is_not_quoted(start, ask):
    start(framework="custom")
    prompt = "PIN " + str(9876)
    with pytest.raises(ManagedAgentInvocationError, match=r"'question'.*input_key") as caught:
        ask(prompt, options={"input_key": "question"})
    assert prompt not in "".join(traceback.format_exception(caught.value))


def test_an_engine_that_is_down_never_ran_and_is_reached_once_it_is_back(start, bind, ask):
    emulator, agent = start(framework="custom"), bind()
    ask(agent=agent)

    def outcome():
        try:
            return ask("Hello", agent=agent).text
        except exceptions.ServiceUnavailable as error:
            return error.never_ran

    emulator.stop()
    assert eventually(lambda: outcome() is True)
    emulator.start()
    assert eventually(lambda: outcome() == "You asked: Hello")
