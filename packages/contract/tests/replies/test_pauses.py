"""An agent that waits for a person or for its caller never fails over, as a standby might not ask."""

import pytest

from airflow_consult.contract import FailoverManagedAgentClient, ManagedAgentError, ManagedAgentRequest
from airflow_consult.contract.adapter.replies import read_frames
from airflow_consult.devkit.scripted import ScriptedClient

CALL = {"id": "c1", "type": "function", "function": {"name": "refund", "arguments": "{}"}}
ASKS = {"role": "assistant", "content": "May I?", "tool_calls": [CALL]}
SAYS = {"type": "text", "content": "May I?"}
STRANDS = {"message": {"role": "assistant", "content": [{"toolUse": {"toolUseId": "c1"}}]}}
AG_UI = [{"type": "RUN_STARTED"}, {"type": "TOOL_CALL_START", "toolCallId": "c1"}]
FINISHED = {"type": "RUN_FINISHED"}


def consult_group(frames):
    primary = ScriptedClient(lambda _: read_frames(frames).text, name="primary")
    group = FailoverManagedAgentClient([primary, ScriptedClient("Standby.", name="standby")])
    return group.invoke(ManagedAgentRequest(prompt="Refund it."))


@pytest.mark.parametrize(
    "frames",
    [
        [ASKS],
        [{"choices": [{"message": ASKS, "finish_reason": "tool_calls"}]}],
        [{"messages": [{**ASKS, "type": "ai", "response_metadata": {}}]}],
        [{"__interrupt__": [{"value": "May I?"}]}],
        [STRANDS],
        [*AG_UI, FINISHED],
        [*AG_UI, FINISHED | {"outcome": {"type": "interrupt"}}],
        [{"object": "response", "status": "completed", "output": [{"type": "computer_call"}]}],
        [{"response": "May I?", "pending_tool_calls": [CALL], "session_id": "s1"}],
        [{"text": "May I?", "finishReason": "suspended"}],
        *([SAYS, {"type": kind}] for kind in ("tool_call", "approval_request", "ask_user", "request_info")),
    ],
)
def test_a_pause_does_not_reach_the_standby(frames):
    with pytest.raises(ManagedAgentError, match="paused to wait"):
        consult_group(frames)


@pytest.mark.parametrize(
    "frames",
    [
        [{"messages": [ASKS, {"role": "tool", "tool_call_id": "c1", "content": "Refunded."}]}],
        [STRANDS, {"message": {"role": "user", "content": [{"toolResult": {"toolUseId": "c1"}}]}}],
        [*AG_UI, {"type": "TOOL_CALL_RESULT", "toolCallId": "c1"}, FINISHED],
        [SAYS, {"type": "tool_call"}, {"type": "tool_result"}],
    ],
)
def test_a_run_that_breaks_off_after_a_tools_result_is_no_pause(frames):
    assert consult_group(frames).text == "Standby."
