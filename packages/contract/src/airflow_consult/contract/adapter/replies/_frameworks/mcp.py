"""The result of an MCP tool, and any other JSON-RPC reply that is not A2A."""

from typing import Any

from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._content import text_of
from airflow_consult.contract.adapter.replies._json import dig, first, objects, respelled
from airflow_consult.contract.adapter.replies._json_rpc import rpc_result
from airflow_consult.contract.adapter.replies._reasoning import data_answer


class McpReader:
    """Passes over notifications, and reads the last result."""

    def __init__(self) -> None:
        self._result: Any = None

    @staticmethod
    def recognises(frame: Any) -> bool:
        if dig(frame, "jsonrpc") == "2.0":
            return True
        is_result = isinstance(dig(frame, "content"), list) and isinstance(_error_flag(frame), bool)
        return is_result and not any("tool" in str(key).lower() for key in frame)

    def see(self, frame: Any) -> None:
        if dig(frame, "method") in ("elicitation/create", "sampling/createMessage"):
            raise failures.waiting()
        if self.recognises(frame) and (result := rpc_result(frame)) is not None:
            self._result = result

    def answer(self) -> Answer:
        result = self._result
        if result is None:
            raise failures.cut_short()
        if isinstance(result, str):
            return Answer(result)
        if not isinstance(dig(result, "content"), list):
            raise failures.unreadable(result)
        text = "\n\n".join(filter(None, (text_of([block]) for block in objects(result["content"]))))
        if _error_flag(result):
            raise failures.reported(text)
        data = first(result, "structuredContent", "structured_content")
        # A server repeats a tool's plain text as data, under this key.
        if data is None or data == {"result": text}:
            return Answer(text)
        return Answer(text, structured=data) if text else data_answer(data)


def _error_flag(result: Any) -> Any:
    return respelled(result).get("iserror")
