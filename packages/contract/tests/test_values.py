import copy
import dataclasses
import pickle

import pytest

from airflow_consult.contract import (
    ManagedAgentCapabilities,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
    ManagedAgentRun,
    ManagedAgentUsage,
)

QUESTION = {"role": "user", "content": "Hi"}


@pytest.mark.parametrize(
    ("arguments", "complaint"),
    [
        ({}, "exactly one of prompt and messages"),
        ({"prompt": "Hi", "messages": [QUESTION]}, "exactly one of prompt and messages"),
        ({"prompt": " \n"}, "prompt must not be empty"),
        ({"prompt": b"Hi"}, "prompt must be a string; got bytes"),
        ({"messages": []}, "messages must not be empty"),
        ({"messages": "Hi"}, "For one text use prompt"),
        ({"messages": ["Hi"]}, r"messages\[0\] must be a mapping"),
        ({"messages": [QUESTION, {"content": "Hi"}]}, r"messages\[1\]\['role'\]"),
        ({"messages": [{"role": "user", "content": ["Hi"]}]}, "a string or a list of parts"),
        ({"prompt": "Hi", "session_id": ""}, "session_id must not be empty"),
        ({"prompt": "Hi", "timeout": -1}, "timeout must be a positive number of seconds, or None; got -1"),
        ({"prompt": "Hi", "timeout": 0}, "got 0"),
        ({"prompt": "Hi", "timeout": float("nan")}, "got nan"),
        ({"prompt": "Hi", "timeout": "30"}, "got '30'"),
        ({"prompt": "Hi", "timeout": True}, "got True"),
        ({"prompt": "Hi", "vendor_options": ["text_key"]}, "vendor_options must be a mapping"),
    ],
)
def test_a_bad_request_says_what_is_wrong(arguments, complaint):
    with pytest.raises((TypeError, ValueError), match=complaint):
        ManagedAgentRequest(**arguments)


@pytest.mark.parametrize(
    "build",
    [
        lambda: ManagedAgentRef("", "claims"),
        lambda: ManagedAgentCapabilities(sessions="yes"),
        lambda: ManagedAgentUsage(input_tokens=-1),
        lambda: ManagedAgentResponse(text={"covered": True}),
        lambda: ManagedAgentRun({"thread": 7}),
    ],
)
def test_other_values_are_checked_too(build):
    with pytest.raises((TypeError, ValueError), match="must"):
        build()


def test_a_request_is_frozen_and_detached_from_its_arguments():
    messages, options = [dict(QUESTION)], {"config": {"depth": 1}}
    request = ManagedAgentRequest(messages=messages, vendor_options=options)
    messages[0]["content"] = options["config"]["depth"] = "changed"
    assert request == ManagedAgentRequest(messages=[QUESTION], vendor_options={"config": {"depth": 1}})
    with pytest.raises(dataclasses.FrozenInstanceError):
        request.prompt = "Other"
    with pytest.raises(TypeError):
        request.vendor_options["other"] = 1
    assert pickle.loads(pickle.dumps(request)) == copy.deepcopy(request) == request


@pytest.mark.parametrize("arguments", [{"prompt": "Hi"}, {"messages": [QUESTION]}])
def test_as_messages_gives_one_form(arguments):
    assert ManagedAgentRequest(**arguments).as_messages() == [
        {"role": "user", "content": [{"type": "text", "text": "Hi"}]}
    ]
