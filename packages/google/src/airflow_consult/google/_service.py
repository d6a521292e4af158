"""Agent Engine's three remote procedures, made so that an aborted call can cancel them.

They use the SDK's messages without its client, whose unary calls cannot be cancelled, whose streams block
before they can be, and which logs the request at debug level.
"""

import contextlib
import threading
from collections.abc import Callable, Iterator, Mapping
from typing import Any
from urllib.parse import quote

import grpc

from airflow_consult.contract.adapter import Exchange, Scope, Shared, is_transient_status
from airflow_consult.google._address import Endpoint
from airflow_consult.google._channels import Channels
from airflow_consult.google._credentials import authorization
from airflow_consult.google._errors import sdk_error
from google.api.httpbody_pb2 import HttpBody  # type: ignore[import-untyped]
from google.auth.exceptions import RefreshError
from google.auth.transport.requests import Request
from google.cloud.aiplatform_v1 import types
from google.protobuf.struct_pb2 import Value

_GET = "/google.cloud.aiplatform.v1.ReasoningEngineService/GetReasoningEngine"
_QUERY = "/google.cloud.aiplatform.v1.ReasoningEngineExecutionService/QueryReasoningEngine"
_STREAM = "/google.cloud.aiplatform.v1.ReasoningEngineExecutionService/StreamQueryReasoningEngine"
_LARGEST_RECORD = 100_000_000
_GRACE_SECONDS = 1.0


class Service:
    """One endpoint, reached as one identity. The engine is that of the ``call`` given to each method."""

    def __init__(self, endpoint: Endpoint, credentials: Any) -> None:
        self.endpoint, self._credentials = endpoint, credentials
        self._valid = Shared[Any](lambda credentials: credentials.valid)
        self._channels: dict[int, Channels] = {}

    def authorization(self) -> list[tuple[str, str]]:
        """Return the headers that say who is asking."""
        return authorization(self._valid.get(lambda: _refreshed(self._credentials)))

    def spec(self, call: Exchange[Any]) -> Any:
        """Return the engine's ``ReasoningEngineSpec``."""
        with self._prepared(call, _GET, types.GetReasoningEngineRequest.pb()(name=call.agent)) as start:
            return types.ReasoningEngine.pb().FromString(_reply(start(), call.scope)).spec

    def manage(
        self, call: Exchange[Any], method: str, arguments: Mapping[str, Any], *, finishing: bool = False
    ) -> Value:
        """Call a method that does not set the agent to work.

        :param finishing: Give it a moment to finish after an abort, so that a release does not overtake it.
        """
        request = _request(types.QueryReasoningEngineRequest, call, method, arguments)
        with self._prepared(call, _QUERY, request) as start:
            return _output(_reply_with_grace(start, call.scope) if finishing else _reply(start(), call.scope))

    def query(self, call: Exchange[Any], method: str, arguments: Mapping[str, Any]) -> Value:
        """Set the agent to work, and return its output."""
        request = _request(types.QueryReasoningEngineRequest, call, method, arguments)
        with self._prepared(call, _QUERY, request, call.options.max_response_bytes) as start, call.sending():
            return _output(_reply(start(), call.scope))

    @contextlib.contextmanager
    def stream(
        self, call: Exchange[Any], method: str, arguments: Mapping[str, Any]
    ) -> Iterator[tuple[str, Iterator[bytes]]]:
        """Set the agent to work, and give the content type and the chunks of its reply."""
        request = _request(types.StreamQueryReasoningEngineRequest, call, method, arguments)
        with contextlib.ExitStack() as stack:
            start = stack.enter_context(
                self._prepared(call, _STREAM, request, call.options.max_response_bytes)
            )
            with call.sending():
                rpc = start()
                stack.enter_context(_reading(rpc, call.scope))
                first = HttpBody.FromString(next(rpc, b""))

            def chunks() -> Iterator[bytes]:
                yield first.data
                for message in rpc:
                    yield HttpBody.FromString(message).data

            yield first.content_type, chunks()

    @contextlib.contextmanager
    def _prepared(
        self, call: Exchange[Any], path: str, request: Any, max_bytes: int = _LARGEST_RECORD
    ) -> Iterator[Callable[[], Any]]:
        """Do all that can fail before a request is sent, and give the function that sends it."""
        metadata = [*self.authorization(), ("x-goog-request-params", f"name={quote(call.agent)}")]
        message, seconds = request.SerializeToString(), call.scope.remaining()
        # gRPC's own deadline comes later than ours, so that it is never what the caller sees.
        timeout = None if seconds is None else seconds + _GRACE_SECONDS
        # Only a channel can refuse a message before it is in memory, so each limit has its own.
        if max_bytes not in self._channels:
            self._channels.setdefault(max_bytes, Channels(self.endpoint, max_bytes))
        with self._channels[max_bytes].lent() as channel:
            # A unary reply is a stream of one message on the wire, and a stream can be cancelled.
            procedure = channel.unary_stream(path)
            yield lambda: procedure(message, timeout=timeout, metadata=metadata)


def _refreshed(credentials: Any) -> Any:
    """Fetch a token on this thread, asking once and following no redirect."""

    def send_once(*args: Any, **kwargs: Any) -> Any:
        response = send(*args, allow_redirects=False, **kwargs)
        # google-auth would sleep and ask again, or for some credentials call the outage permanent.
        if is_transient_status(response.status):
            message = f"The token endpoint answered {response.status}."
            raise RefreshError(message, retryable=True)  # type: ignore[no-untyped-call]
        return response

    if not credentials.valid:
        send = Request()
        credentials.refresh(send_once)
    return credentials


def _request(kind: Any, call: Exchange[Any], method: str, arguments: Mapping[str, Any]) -> Any:
    request = kind.pb()(name=call.agent, class_method=method)
    try:
        request.input.update(arguments)
    except ValueError as error:
        raise ValueError(
            f"The request to {call.ref} cannot be encoded ({type(error).__name__}). "
            "Send only JSON values and valid Unicode."
        ) from None
    return request


def _output(message: bytes) -> Value:
    output: Value = types.QueryReasoningEngineResponse.pb().FromString(message).output
    return output


@contextlib.contextmanager
def _reading(rpc: Any, scope: Scope) -> Iterator[None]:
    try:
        with scope.on_abort(rpc.cancel):
            yield
    except grpc.RpcError as error:
        raise sdk_error(error) from None
    finally:
        rpc.cancel()


def _reply(rpc: Any, scope: Scope) -> bytes:
    with _reading(rpc, scope):
        message: bytes = next(rpc, b"")
        next(rpc, None)  # The status comes last.
        return message


def _reply_with_grace(start: Callable[[], Any], scope: Scope) -> bytes:
    timer = threading.Timer(_GRACE_SECONDS, lambda: rpc.cancel())
    try:
        # Sent inside the block: an abort then either stops it from being sent, or starts the timer.
        with scope.on_abort(timer.start):
            rpc = start()
            return _reply(rpc, Scope())
    finally:
        timer.cancel()
