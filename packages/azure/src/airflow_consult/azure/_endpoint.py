"""Requests to an agent's endpoint: the token, the status, and the sandbox that a request opens."""

import contextlib
import json
from collections.abc import Iterator
from typing import Any
from urllib.parse import quote

import httpx2

from airflow_consult.azure._connection import Access
from airflow_consult.azure._failures import judge_status
from airflow_consult.azure._tokens import Tokens
from airflow_consult.contract.adapter import Exchange
from airflow_consult.contract.adapter.http import error_body, new_client
from airflow_consult.contract.adapter.replies import parse_json, read_body

SANDBOX_HEADER = "x-agent-session-id"


def segment(identifier: str) -> str:
    """Return an id as one segment of a path. Dots are escaped too, or ``..`` would climb out."""
    return quote(identifier, safe="").replace(".", "%2E")


class Project:
    """The connections and the token that all calls to one project share."""

    def __init__(self, access: Access) -> None:
        self.endpoint = access.endpoint
        self.tokens = Tokens(access)
        self.client = new_client()
        self.headers = dict(self.client.headers)

    def agent(self, name: str, call: Exchange[Any]) -> "AgentEndpoint":
        return AgentEndpoint(self, name, call)


class AgentEndpoint:
    """One agent's endpoint, for the length of one call."""

    def __init__(self, project: Project, name: str, call: Exchange[Any]) -> None:
        self._project, self._call = project, call
        self._url = f"{project.endpoint}/agents/{name}/endpoint"
        self.sandbox: str | None = None
        """The sandbox that the call runs in, as far as is known. A prompt agent has none."""

    @contextlib.contextmanager
    def invoke(self, path: str, body: object, *, query: str = "") -> Iterator[httpx2.Response]:
        """Send the request that sets the agent to work, and yield its successful reply, still unread."""
        request = self._request("POST", path, body, query)
        with contextlib.ExitStack() as stack:
            with self._call.sending():
                response = stack.enter_context(self._send(request))
                if not (sandbox := response.headers.get(SANDBOX_HEADER)):
                    judge_status(response, self._call)
            if sandbox:
                # A refusal from inside a sandbox is the agent's own, and may come after it has acted.
                self.sandbox = sandbox
                judge_status(response, self._call)
            yield response

    def fetch(self, method: str, path: str, body: object = None) -> Any:
        """Make any other request, and return its JSON."""
        with self._send(self._request(method, path, body)) as response:
            judge_status(response, self._call)
            return self.read_json(response)

    def end(self, method: str, path: str, *, already_over: tuple[int, ...] = (404,)) -> None:
        """Delete or cancel something."""
        request = self._request(method, path)
        with contextlib.closing(self._project.client.send(request, stream=True)) as response:
            if response.status_code not in already_over:
                judge_status(response, self._call)
            error_body(response)  # A connection can be used again only once its reply has been read.

    def read_json(self, response: httpx2.Response) -> Any:
        return parse_json(read_body(response.iter_bytes(), max_bytes=self._call.options.max_response_bytes))

    def delete_sandbox(self, sandbox: str) -> None:
        self.end("DELETE", f"sessions/{segment(sandbox)}")

    def release_sandbox_later(self, *, only_on_failure: bool) -> None:
        """Delete the call's sandbox when the call ends, if it came to have one."""

        def release() -> None:
            if self.sandbox and self._call.may_have_run:
                self.delete_sandbox(self.sandbox)

        self._call.scope.release_later("the sandbox", release, only_on_failure=only_on_failure)

    def _request(self, method: str, path: str, body: object = None, query: str = "") -> httpx2.Request:
        token = self._project.tokens.current(self._call.scope)
        headers = {**self._project.headers, "authorization": f"Bearer {token}"}
        content = None
        if body is not None:
            headers["content-type"] = "application/json"
            content = json.dumps(body).encode()
        # Built here, it carries no cookie from another call's reply, and skips the client's slow merging.
        url = f"{self._url}/{path}?api-version=v1{query}"
        return httpx2.Request(method, url, headers=headers, content=content)

    def _send(self, request: httpx2.Request) -> "contextlib.closing[httpx2.Response]":
        response = self._project.client.send(request, stream=True)
        self._call.trace_ref = response.headers.get("x-request-id") or response.headers.get("apim-request-id")
        return contextlib.closing(response)
