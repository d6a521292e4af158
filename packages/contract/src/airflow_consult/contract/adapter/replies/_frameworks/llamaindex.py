"""LlamaIndex's query responses, model responses and agent workflows."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer, total_usage
from airflow_consult.contract.adapter.replies._content import calls_tool, text_of
from airflow_consult.contract.adapter.replies._json import Object, dig, first, objects
from airflow_consult.contract.adapter.replies._reasoning import data_answer


class LlamaIndexReader:
    """Reads the last response. A workflow's other events only lead up to it."""

    def __init__(self) -> None:
        self._last: Object = {}
        self._calls: list[Object] = []
        self._frames_seen = 0
        self._asks_for_input = False

    @staticmethod
    def recognises(frame: Any) -> bool:
        return isinstance(frame, dict) and (
            "current_agent_name" in frame
            or ("source_nodes" in frame and "response" in frame)
            or ("additional_kwargs" in frame and ("blocks" in frame or "logprobs" in frame))
        )

    def see(self, frame: Any) -> None:
        self._frames_seen += 1
        self._asks_for_input = dig(frame, "prefix") is not None
        if self.recognises(frame):
            self._last = frame
            if "retry_messages" in frame:
                self._calls.append(frame)

    def answer(self) -> Answer:
        last = self._last
        if self._asks_for_input:
            raise failures.waiting()
        if "current_agent_name" in last and not isinstance(last.get("response"), dict):
            raise failures.cut_short()
        # What a query engine says when it retrieved nothing.
        if last.get("response") == "Empty Response":
            raise failures.no_answer()
        usage = total_usage(
            first(call.get("raw"), "usage", "usage_metadata") for call in self._calls or [last]
        )
        return _answer(last, streamed=self._frames_seen > 1).of_run(usage)


def _answer(response: Object, *, streamed: bool) -> Answer:
    if response.get("structured_response"):
        return data_answer(response["structured_response"])
    raw = response.get("raw")
    failures.check_stop(
        first(next(iter(objects(dig(raw, "choices"))), raw), "finish_reason", "stop_reason", "stopReason")
    )
    message = first(response, "response", "message", "text") or response
    if not (isinstance(message, dict) and "blocks" in message):
        return data_answer(None if message is response else message)
    # In a closing result, tool_calls have been made. In a streamed step, they are still to be made.
    if calls_tool(message) or (streamed and response.get("tool_calls")):
        raise failures.unanswered_call()
    return Answer(text_of(message["blocks"]) if message.get("role") == "assistant" else "")
