"""One engine, as one hook knows it."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace
from typing import Any

from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import Consultation, Exchange, Shared, no_access
from airflow_consult.contract.adapter.replies import Answer, read_reply, read_value
from airflow_consult.google._methods import A2A, Method
from airflow_consult.google._service import Service
from airflow_consult.google._values import plain
from google.api_core.exceptions import PermissionDenied


@dataclass
class Engine:
    """:param find_service: Gives the hook's service, which is another once its token has been refused."""

    find_service: Callable[[], Service]
    method: Method
    user_id: str
    chooses_session_ids: bool = field(default=False, init=False)
    has_checkpointer: bool = field(default=False, init=False)
    a2a_versions: list[str] = field(default_factory=lambda: ["1.0", "0.3"], init=False)
    http: Shared[Any] = field(default_factory=Shared, init=False)

    @property
    def service(self) -> Service:
        return self.find_service()

    def ask(self, call: Consultation[Any], arguments: dict[str, Any]) -> Answer:
        """Call the method once, and read its reply."""
        reading, max_bytes = call.options.reading, call.options.max_response_bytes
        if self.method.is_streamed:
            with self.service.stream(call, self.method.name, arguments) as (content_type, chunks):
                return read_reply(chunks, content_type=content_type, max_bytes=max_bytes, **reading)
        output = plain(self.service.query(call, self.method.name, arguments))
        return replace(read_value(output, **reading), raw={"output": output})


def find_method(service: Service, call: Exchange[Any]) -> Method:
    """Return the method that the options name, or else the one that the engine's spec shows."""
    if call.options.protocol == A2A:
        return Method("", False, A2A)
    if call.options.class_method:
        return Method.named(call.options.class_method, call.options.input_key)
    try:
        return Method.from_spec(service.spec(call))
    except PermissionDenied as error:
        refusal = ManagedAgentInvocationError(
            f"The engine's spec, which says how to call it, could not be read: {error.message}",
            remedy="Grant aiplatform.reasoningEngines.get, or skip the look-up by giving class_method: "
            "'async_stream_query' for an ADK agent, 'query' for most others; or protocol='a2a'.",
        )
        raise no_access(refusal) from error
