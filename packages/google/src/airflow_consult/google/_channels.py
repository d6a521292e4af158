"""gRPC channels to an endpoint."""

import contextlib
import threading
from collections.abc import Iterator
from functools import partial
from typing import Any

import grpc

from airflow_consult.google._address import Endpoint
from airflow_consult.google._credentials import authorization
from google.auth.transport.requests import Request
from google.cloud.aiplatform_v1 import ReasoningEngineExecutionServiceClient

_LARGEST_MESSAGE = 2**31 - 1
_LARGEST_ERROR = 16_000_000
# A server limits the calls on one connection, often to 100, and the rest would wait, releases included.
_CALLS_PER_CHANNEL = 8
_OPTIONS = {
    "grpc.enable_retries": 0,
    "grpc.service_config_disable_resolution": 1,
    # After an outage gRPC would fail calls untried for up to two minutes, in every channel to that host.
    "grpc.initial_reconnect_backoff_ms": 100,
    "grpc.max_reconnect_backoff_ms": 1000,
    "grpc.use_local_subchannel_pool": 1,
    # A NAT gateway forgets a connection that is silent while the agent thinks, or that lies idle.
    "grpc.keepalive_time_ms": 45_000,
    "grpc.keepalive_timeout_ms": 20_000,
    "grpc.http2.max_pings_without_data": 0,
    "grpc.client_idle_timeout_ms": 30_000,
    # An error may quote the whole request, and past these limits gRPC would report it as a throttle.
    "grpc.max_metadata_size": _LARGEST_ERROR,
    "grpc.absolute_max_metadata_size": _LARGEST_ERROR,
    # Not SingleThreadedUnaryStream: it is quicker, but a cancelled call then holds its connection for ever.
}


def open_channel(endpoint: Endpoint, max_message_bytes: int = _LARGEST_MESSAGE) -> Any:
    """Return a channel that sends each request once and adds no credentials."""
    limit = min(max_message_bytes, _LARGEST_MESSAGE)
    options = [*_OPTIONS.items(), ("grpc.max_receive_message_length", limit)]
    # Without a scheme, gRPC would take a host named "unix" for a socket path.
    if endpoint.is_plain:
        return grpc.insecure_channel(f"ipv4:{endpoint}", [*options, ("grpc.enable_http_proxy", 0)])
    return grpc.secure_channel(f"dns:///{endpoint}", grpc.ssl_channel_credentials(), options)


class Channels:
    """As many channels as the calls in flight need. gRPC closes the connection of one that lies idle."""

    def __init__(self, endpoint: Endpoint, max_message_bytes: int) -> None:
        self._open = partial(open_channel, endpoint, max_message_bytes)
        self._calls: dict[Any, int] = {}
        self._lock = threading.Lock()

    @contextlib.contextmanager
    def lent(self) -> Iterator[Any]:
        with self._lock:
            with_room = (channel for channel, calls in self._calls.items() if calls < _CALLS_PER_CHANNEL)
            channel = next(with_room, None) or self._open()
            self._calls[channel] = self._calls.get(channel, 0) + 1
        try:
            yield channel
        finally:
            with self._lock:
                self._calls[channel] -= 1


def sdk_client(endpoint: Endpoint, credentials: Any) -> ReasoningEngineExecutionServiceClient:
    if not endpoint.is_plain:
        return ReasoningEngineExecutionServiceClient(
            credentials=credentials, client_options={"api_endpoint": str(endpoint)}
        )
    channel = grpc.intercept_channel(open_channel(endpoint), _Authorizing(credentials))
    transport: Any = ReasoningEngineExecutionServiceClient.get_transport_class("grpc")
    return ReasoningEngineExecutionServiceClient(transport=transport(channel=channel))


class _Authorizing(grpc.UnaryUnaryClientInterceptor, grpc.UnaryStreamClientInterceptor):  # type: ignore[misc]
    """Adds the token, which gRPC itself will not put on a plain channel."""

    def __init__(self, credentials: Any) -> None:
        self._credentials = credentials

    def intercept_unary_unary(self, proceed: Any, details: Any, request: Any) -> Any:
        if not self._credentials.valid:
            self._credentials.refresh(partial(Request(), allow_redirects=False))
        metadata = [*(details.metadata or ()), *authorization(self._credentials)]
        return proceed(details._replace(metadata=metadata), request)

    intercept_unary_stream = intercept_unary_unary
