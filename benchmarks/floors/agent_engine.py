"""The floor for Agent Engine: one consultation of an ADK agent, made with the bare SDK."""

import json
import uuid
from collections.abc import Callable
from typing import Any

import grpc
from google.auth.transport.requests import Request
from google.cloud.aiplatform_v1 import ReasoningEngineExecutionServiceClient
from google.cloud.aiplatform_v1.services.reasoning_engine_execution_service.transports import (
    ReasoningEngineExecutionServiceGrpcTransport,
)
from google.oauth2.service_account import Credentials


def bare_call(emulator_connection: dict[str, Any], agent_id: str) -> Callable[[str], str]:
    """Return a function that creates a session, streams one answer and deletes the session."""
    client, metadata = client_and_metadata(emulator_connection)

    def request(method: str, **arguments: str) -> dict[str, Any]:
        return {"name": agent_id, "class_method": method, "input": {"user_id": "airflow", **arguments}}

    def call(prompt: str) -> str:
        session_id = f"consult-{uuid.uuid4().hex}"
        client.query_reasoning_engine(
            request("async_create_session", session_id=session_id), metadata=metadata
        )
        try:
            stream = client.stream_query_reasoning_engine(
                request("async_stream_query", session_id=session_id, message=prompt), metadata=metadata
            )
            last_event = b"".join(body.data for body in stream).splitlines()[-1]
            return str(json.loads(last_event)["content"]["parts"][0]["text"])
        finally:
            client.query_reasoning_engine(
                request("async_delete_session", session_id=session_id), metadata=metadata
            )

    return call


def bare_query_call(emulator_connection: dict[str, Any], agent_id: str) -> Callable[[str], str]:
    """Return the floor for a custom agent, the only kind that Apache's hook can be compared on."""
    client, metadata = client_and_metadata(emulator_connection)

    def call(prompt: str) -> str:
        request = {"name": agent_id, "class_method": "query", "input": {"input": prompt}}
        return str(client.query_reasoning_engine(request, metadata=metadata).output)

    return call


def client_and_metadata(connection: dict[str, Any]) -> tuple[Any, list[tuple[str, str]]]:
    extra = connection["extra"]
    credentials = Credentials.from_service_account_file(
        extra["key_path"], scopes=["https://www.googleapis.com/auth/cloud-platform"]
    )
    credentials.refresh(Request())
    channel = grpc.insecure_channel(extra["api_endpoint"].removeprefix("http://"))
    transport = ReasoningEngineExecutionServiceGrpcTransport(channel=channel)
    metadata = [("authorization", f"Bearer {credentials.token}")]
    return ReasoningEngineExecutionServiceClient(transport=transport), metadata
