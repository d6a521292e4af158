"""Vertex AI Agent Engine on loopback: its gRPC services, and Google's token endpoint.

It needs the devkit's ``google`` extra.
"""

import contextlib
import json
import math
import secrets
from collections.abc import Iterator, Mapping
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from typing import Any, Literal
from urllib.parse import unquote

import grpc
from google.api.httpbody_pb2 import HttpBody  # type: ignore[import-untyped]
from google.cloud.aiplatform_v1 import types
from google.protobuf import json_format

from airflow_consult.devkit.emulators import _agent_engine_apps as apps
from airflow_consult.devkit.emulators import _agent_engine_container as container
from airflow_consult.devkit.emulators._a2a_agent import A2AAgent
from airflow_consult.devkit.emulators._agent_engine_key import ServiceAccountKey
from airflow_consult.devkit.emulators._base import Failure, Invocation, Reply
from airflow_consult.devkit.emulators._http import FAILURE_STATUSES, HttpEmulator, HttpRequest

__all__ = ["AgentEngineA2AEmulator", "AgentEngineEmulator", "EngineCall", "Framework"]

Framework = Literal["google-adk", "langgraph", "langchain", "ag2", "llama-index", "custom"]

_PACKAGE = "google.cloud.aiplatform.v1"
_STATUS_NAMES = {
    400: "INVALID_ARGUMENT",
    401: "UNAUTHENTICATED",
    403: "PERMISSION_DENIED",
    404: "NOT_FOUND",
    409: "ABORTED",
    429: "RESOURCE_EXHAUSTED",
    503: "UNAVAILABLE",
}


@dataclass(frozen=True)
class EngineCall:
    """A request to the engine that passed the checks of its token and the engine's name.

    :param method: The class method, or ``GetReasoningEngine``.
    """

    method: str
    arguments: Mapping[str, Any]
    metadata: Mapping[str, str]


class AgentEngineEmulator(HttpEmulator):
    """One engine. A reply's body is what the platform's REST form would carry; it is sent over gRPC.

    ``port`` is gRPC's. ``requests`` holds the requests for a token, and ``calls`` those to the engine.

    :param framework: The kind of agent to stand in for.
    :param has_store: Whether a LangGraph or LangChain agent has somewhere to keep conversations.
    :param app: A real agent to host in place of the script: any object with ``register_operations``.
    :param max_concurrent_streams: The calls that one connection carries at once. The client queues the rest.
    """

    agent_id = "projects/example-project/locations/us-central1/reasoningEngines/4411"

    def __init__(
        self,
        port: int = 0,
        *,
        framework: Framework = "google-adk",
        has_store: bool = False,
        app: Any = None,
        max_concurrent_streams: int = 100,
    ) -> None:
        super().__init__(port)
        self._stand_in: Any = {
            "google-adk": apps.AdkApp(self.open_sessions),
            "langgraph": apps.LangGraphApp(has_store),
            "langchain": apps.LangChainApp(has_store),
            "ag2": apps.Ag2App(),
            "llama-index": apps.LlamaIndexApp(),
            "custom": apps.CustomApp(),
        }[framework]
        self._max_concurrent_streams = max_concurrent_streams
        self._is_adk = framework == "google-adk"
        self.app = app or self._stand_in
        self.calls: list[EngineCall] = []
        self.overrides: dict[str, Reply] = {}
        """Fixed replies, by the name of a class method, ``GetReasoningEngine`` or ``token``."""
        self.token_lifetime = 3600
        """The ``expires_in`` of each token, in seconds."""
        self._key = ServiceAccountKey()
        self._token = secrets.token_urlsafe()

    @property
    def api_endpoint(self) -> str:
        """The hook's ``api_endpoint``. The connection carries it too."""
        return self.url

    @property
    def connection(self) -> dict[str, Any]:
        """A Google Cloud connection with a throw-away key, whose file lasts as long as the emulator."""
        extra = {"key_path": str(self._key.path), "api_endpoint": self.api_endpoint}
        return {"conn_type": "google_cloud_platform", "extra": extra}

    def answer(self, text: str) -> Reply:
        """Return the framework's usual reply with this answer."""
        return self._answer(text, working=False)

    def stream(self, text: str) -> Reply:
        """Return this answer after reasoning and a tool step, where the framework shows them."""
        return self._answer(text, working=True)

    def blocked(self) -> Reply:
        """Return a safety block."""
        if self._is_adk:
            return container.lines_reply([apps.adk_event(error_code="SAFETY", finish_reason="SAFETY")])
        return Reply.json({"output": {"error": "The answer was blocked.", "error_code": "SAFETY"}})

    def crashed(self) -> Reply:
        """Return the reply of an agent whose tool raised."""
        if not self._is_adk:
            return container.exception_reply("Exception: the database is down", {})
        failure = apps.adk_event(error_code="RuntimeError", error_message="the database is down")
        return container.lines_reply([apps.adk_events("", working=True)[0], failure])

    def failure(self, kind: Failure) -> Reply:
        """Return the platform's error of this kind."""
        code = FAILURE_STATUSES[kind]
        return container.status_reply(code, _STATUS_NAMES[code], f"Emulated: {kind.replace('_', ' ')}.")

    def raised(self, message: str, prompt: str) -> Reply:
        """Return the error of an agent that raised. It quotes the request, so its trailer can be large."""
        return container.exception_reply(message, {"input": prompt})

    def busy(self) -> Reply:
        return container.status_reply(409, _STATUS_NAMES[409], "Emulated: a concurrent request.")

    def rotate_credentials(self) -> None:
        self._token = secrets.token_urlsafe()

    def forget_connections(self) -> None:
        raise NotImplementedError("gRPC keeps its connections, and their clock, out of Python's reach.")

    def start(self) -> None:
        """Listen on loopback, and set ``port`` if it was 0."""
        unary, streaming = grpc.unary_unary_rpc_method_handler, grpc.unary_stream_rpc_method_handler
        services = {
            "ReasoningEngineService": {"GetReasoningEngine": unary(self._get)},
            "ReasoningEngineExecutionService": {
                "QueryReasoningEngine": unary(self._query),
                "StreamQueryReasoningEngine": streaming(self._stream_query),
            },
        }
        self._pool = ThreadPoolExecutor(1024, thread_name_prefix="emulator")
        self._grpc = grpc.server(
            self._pool,
            [
                grpc.method_handlers_generic_handler(f"{_PACKAGE}.{name}", each)
                for name, each in services.items()
            ],
            options=[
                ("grpc.so_reuseport", 0),
                ("grpc.max_receive_message_length", -1),
                ("grpc.max_concurrent_streams", self._max_concurrent_streams),
                ("grpc.http2.min_ping_interval_without_data_ms", 30_000),
            ],
        )
        grpc_port = self._grpc.add_insecure_port(f"127.0.0.1:{self.port}")
        self._grpc.start()
        self.port = 0  # The token endpoint takes any port, as the connection gives its address.
        super().start()
        self._key.write(token_uri=f"{self.url}/token")
        self.port = grpc_port

    def stop(self) -> None:
        """Stop listening and drop every connection."""
        self._grpc.stop(grace=0.1).wait()  # With no grace, every idle client logs an error.
        self._pool.shutdown(wait=False)
        super().stop()

    def handle(self, request: HttpRequest) -> Reply:
        """Give a token for an assertion that the connection's key has signed."""
        if not self._key.signed(request):
            return Reply.json({"error": "invalid_grant", "error_description": "Invalid JWT."}, status=400)
        granted = Reply.json({"access_token": self._token, "expires_in": self.token_lifetime})
        return self.overrides.get("token", granted)

    def _answer(self, text: str, *, working: bool) -> Reply:
        if self._is_adk:
            return container.lines_reply(apps.adk_events(text, working=working))
        return Reply.json({"output": self._stand_in.output(text, working=working)})

    def _get(self, message: bytes, context: Any) -> bytes:
        request = types.GetReasoningEngineRequest.pb().FromString(message)
        call = self._admit(request.name, "GetReasoningEngine", {}, context)
        engine = Reply.json({"name": request.name, "spec": container.spec_of(self.app)})
        return self._unary(self.overrides.get(call.method, engine), types.ReasoningEngine, context)

    def _query(self, message: bytes, context: Any) -> bytes:
        request = types.QueryReasoningEngineRequest.pb().FromString(message)
        reply = self._dispatch(request, context, streamed=False)
        return self._unary(reply, types.QueryReasoningEngineResponse, context)

    def _stream_query(self, message: bytes, context: Any) -> Iterator[bytes]:
        request = types.StreamQueryReasoningEngineRequest.pb().FromString(message)
        reply = self._dispatch(request, context, streamed=True)
        for chunk in self._played(reply, context):
            yield HttpBody(content_type=reply.content_type, data=chunk).SerializeToString()

    def _admit(self, name: str, method: str, arguments: Mapping[str, Any], context: Any) -> EngineCall:
        metadata = dict(context.invocation_metadata())
        if metadata.get("authorization") != f"Bearer {self._token}":
            context.abort(grpc.StatusCode.UNAUTHENTICATED, "The request has no valid access token.")
        if unquote(metadata.get("x-goog-request-params", "")) != f"name={name}":
            context.abort(grpc.StatusCode.INVALID_ARGUMENT, "The routing header does not name the engine.")
        if name != self.agent_id:
            context.abort(grpc.StatusCode.NOT_FOUND, "The ReasoningEngine does not exist.")
        self.calls.append(call := EngineCall(method, arguments, metadata))
        return call

    def _dispatch(self, request: Any, context: Any, *, streamed: bool) -> Reply:
        method = request.class_method or ("stream_query" if streamed else "query")
        call = self._admit(request.name, method, json_format.MessageToDict(request.input), context)
        if method in self.overrides:
            return self.overrides[method]
        if self.release_reply and method.endswith("delete_session"):
            return self.release_reply
        result = container.run(self.app, method, call.arguments, streamed=streamed)
        if isinstance(result, Reply):
            return result
        body = {"class_method": method, "input": call.arguments}
        return self.reply_to(Invocation(request.name, result.prompt, result.session_id, body, call.metadata))

    def _unary(self, reply: Reply, kind: Any, context: Any) -> bytes:
        body = b"".join(self._played(reply, context))
        message: bytes = json_format.Parse(body, kind.pb()(), max_recursion_depth=1000).SerializeToString()
        return message

    def _played(self, reply: Reply, context: Any) -> Iterator[bytes]:
        """Yield the reply's chunks at its pace, or end the call with its error."""

        def hung_up() -> bool:
            return not context.is_active()

        with self.serving(), contextlib.suppress(ConnectionAbortedError):
            self.linger(reply.delay, hung_up)
            if reply.status != 200:
                context.abort(*_status_of(reply))
            for chunk in reply.chunks:
                self.linger(reply.pause, hung_up)
                if hung_up():
                    raise ConnectionAbortedError
                yield chunk
            if reply.ending == "stall":
                self.linger(math.inf, hung_up)
            if reply.ending == "complete":
                return
        context.abort(grpc.StatusCode.UNAVAILABLE, "The connection was reset.")


class AgentEngineA2AEmulator(A2AAgent, AgentEngineEmulator):
    """An engine that holds an A2A agent, which it serves over HTTP+JSON. Bind it with ``protocol="a2a"``.

    :param version: The version of the protocol: ``"1.0"``, or ``"0.3"``.
    """

    binding = "HTTP+JSON"
    forget_connections = HttpEmulator.forget_connections

    def start(self) -> None:
        HttpEmulator.start(self)
        self._key.write(token_uri=f"{self.url}/token")

    def stop(self) -> None:
        HttpEmulator.stop(self)

    def handle(self, request: HttpRequest) -> Reply:
        if request.path == "/token":
            return super().handle(request)
        if request.headers.get("authorization") != f"Bearer {self._token}":
            return self.failure("bad_credentials")
        return self.serve_http_json(request, request.path.removeprefix(f"/v1beta1/{self.agent_id}/a2a"))


def _status_of(reply: Reply) -> tuple[Any, str]:
    try:
        error = json.loads(reply.body)["error"]
        return grpc.StatusCode[error["status"]], error["message"]
    except (ValueError, LookupError, TypeError):
        return grpc.StatusCode[_STATUS_NAMES.get(reply.status, "INTERNAL")], reply.body.decode(
            errors="replace"
        )
