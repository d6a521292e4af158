"""One engine, as one hook knows it."""

from dataclasses import dataclass, field, replace
from typing import Any

from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import Consultation, Exchange
from airflow_consult.contract.adapter.replies import Answer, read_reply, read_value
from airflow_consult.google._methods import Method
from airflow_consult.google._service import Service
from airflow_consult.google._values import plain
from google.api_core.exceptions import PermissionDenied


@dataclass
class Engine:
    service: Service
    method: Method
    user_id: str
    chooses_session_ids: bool = field(default=False, init=False)
    has_checkpointer: bool = field(default=False, init=False)

    def ask(self, call: Consultation[Any], arguments: dict[str, Any]) -> Answer:
        """Call the method once, and read its reply."""
        text_key, max_bytes = call.options.text_key, call.options.max_response_bytes
        if self.method.is_streamed:
            with self.service.stream(call, self.method.name, arguments) as (content_type, chunks):
                return read_reply(chunks, content_type=content_type, max_bytes=max_bytes, text_key=text_key)
        output = plain(self.service.query(call, self.method.name, arguments))
        return replace(read_value(output, text_key=text_key), raw={"output": output})


def find_method(service: Service, call: Exchange[Any]) -> Method:
    """Return the method that the options name, or else the one that the engine's spec shows."""
    if call.options.class_method:
        return Method.named(call.options.class_method, call.options.input_key)
    try:
        return Method.from_spec(service.spec(call))
    except PermissionDenied as error:
        raise ManagedAgentInvocationError(
            f"The engine's spec, which says how to call it, could not be read: {error.message}",
            remedy="Grant aiplatform.reasoningEngines.get, or skip the look-up by giving class_method: "
            "'async_stream_query' for an ADK agent, 'query' for most others.",
        ) from error
