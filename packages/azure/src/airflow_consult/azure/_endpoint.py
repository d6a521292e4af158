"""Requests to an agent's endpoint: the token, the status, and the sandbox that a request opens."""

import contextlib
from typing import Any

import httpx2

from airflow_consult.azure._binding import AgentId
from airflow_consult.azure._project import Project
from airflow_consult.contract import ManagedAgentError, ManagedAgentRejected, ManagedAgentTransientError
from airflow_consult.contract.adapter import Exchange, path_segment
from airflow_consult.contract.adapter.http import Api, error_body, judge
from airflow_consult.contract.adapter.replies import dig, parse_json, reported, string

SANDBOX_HEADER = "x-agent-session-id"

_REJECTIONS = {
    "content_filter": "Rephrase the request.",
    "invalid_prompt": "Rephrase the request.",
    "content_size_exceeded": "Shorten the request.",
}


class AgentEndpoint(Api):
    def __init__(self, project: Project, call: Exchange[Any]) -> None:
        super().__init__(project.client, call, project.credentials, ("x-request-id", "apim-request-id"))
        self._url = f"{project.endpoint}/agents/{AgentId.parse(call.agent).name}/endpoint"
        self.sandbox: str | None = None
        """The sandbox that the call runs in, as far as is known. A prompt agent has none."""

    def url(self, path: str) -> str:
        path, _, query = path.partition("?")
        return f"{self._url}/{path}?api-version=v1{query and '&'}{query}"

    def judge(self, response: httpx2.Response) -> None:
        sandbox, body = response.headers.get(SANDBOX_HEADER), None
        self.sandbox = sandbox or self.sandbox
        if response.status_code == httpx2.codes.FAILED_DEPENDENCY:
            self.call.asked_to_wait(response.headers.get("Retry-After"))
            raise ManagedAgentTransientError(
                f"The agent's container is not ready (424): {error_body(response)}",
                remedy="Try again; if it keeps happening, check that the container starts.",
            )
        if response.status_code == httpx2.codes.BAD_REQUEST:
            body, error = error_body(response), None
            with contextlib.suppress(ManagedAgentError):
                error = dig(parse_json(body), "error")
            if string(dig(error, "code")) in _REJECTIONS:
                raise failure_of(error)
        judge(response, self.call, body=body, from_agent=bool(sandbox))

    def delete_sandbox(self, sandbox: str | None) -> None:
        if sandbox:
            self.end("DELETE", f"sessions/{path_segment(sandbox)}")


def failure_of(error: Any) -> ManagedAgentError:
    """Return the error that Foundry's ``{"code": ..., "message": ...}`` stands for."""
    code, message = string(dig(error, "code")), string(dig(error, "message") or error)
    if code in _REJECTIONS:
        return ManagedAgentRejected(
            f"Foundry declined the request ({code}). {message}", remedy=_REJECTIONS[code]
        )
    return reported(message, code)
