"""The readers that guess nothing: ``reply_format="json"`` and ``"text"``."""

from typing import Any

from airflow_consult.contract._errors import ManagedAgentInvocationError
from airflow_consult.contract.adapter.replies._answer import Answer
from airflow_consult.contract.adapter.replies._failures import no_answer, reported
from airflow_consult.contract.adapter.replies._stepwise import as_json
from airflow_consult.contract.adapter.replies._structure.markers import error_in

# What AgentCore's own server sends when the agent's code raises in mid-stream.
_RUNTIME_ERROR = {"error", "error_type", "message"}


class JsonReader:
    """The value is the answer, and several frames are a list."""

    def __init__(self) -> None:
        self.frames: list[Any] = []

    @staticmethod
    def recognises(frame: Any) -> bool:
        return True

    def see(self, frame: Any) -> None:
        if self.frames and isinstance(frame, dict) and frame.keys() == _RUNTIME_ERROR:
            raise reported(frame["error"], frame["error_type"])
        self.frames.append(frame)

    def answer(self) -> Answer:
        value = self.frames[0] if len(self.frames) == 1 else self.frames
        if value is None:
            raise no_answer()
        return Answer(value) if isinstance(value, str) else Answer(as_json(value), structured=value)


class TextReader(JsonReader):
    """The frames are pieces of the answer."""

    def answer(self) -> Answer:
        if len(self.frames) == 1:
            return super().answer()
        for frame in self.frames:
            if isinstance(frame, dict | list):
                raise error_in(frame) or ManagedAgentInvocationError(
                    "The stream has a frame that is not text.", remedy='Leave reply_format="text" out.'
                )
        return Answer("".join(str(frame) for frame in self.frames if frame is not None))
