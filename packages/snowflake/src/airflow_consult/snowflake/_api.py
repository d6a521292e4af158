"""Signed requests to one account's REST API, with their failures sorted."""

import contextlib
import threading
from collections.abc import Callable, Container, Iterator
from typing import Any

import httpx2
import requests

from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter.http import judge, new_client
from airflow_consult.contract.adapter.replies import parse_json, read_body
from airflow_consult.snowflake._account import Account
from airflow_consult.snowflake._options import CortexCall

JSON = "application/json"
EVENTS = "text/event-stream"

_NETWORK_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    ConnectionError,
    TimeoutError,
)
# By name, as Azure's library is there only for those who sign in through it.
_AZURE_NETWORK_ERRORS = ("ServiceRequestError", "ServiceResponseError")


class Api:
    """One connection's client and credentials, shared by every call."""

    def __init__(self, conn_id: str, find_account: Callable[[], Account]) -> None:
        self._conn_id = conn_id
        try:
            self._account = find_account()
        except ValueError as error:
            raise self._unusable(str(error), "Correct the connection.") from None
        self._client = new_client(proxy=self._account.proxy, headers={"User-Agent": "airflow-consult"})
        self._signing = threading.Lock()

    @contextlib.contextmanager
    def open(
        self,
        call: CortexCall,
        method: str,
        path: str,
        body: Any = None,
        *,
        accept: str = JSON,
        stop_run: Callable[[], None] | None = None,
        tolerate: Container[int] = (),
    ) -> Iterator[httpx2.Response]:
        """Send one request, and yield its response once the status has been judged.

        :param stop_run: Marks the request that sets the agent to work, and runs if the call then fails.
        :param tolerate: Failure statuses that are no failure here.
        """
        headers = {**self._credentials(call), "Accept": accept}
        request = self._client.build_request(method, self._account.url + path, json=body, headers=headers)
        if stop_run:
            # No sooner, or a call that is stuck on its token would be waited for past its deadline.
            call.scope.release_later("the run", stop_run, only_on_failure=True)
        with contextlib.ExitStack() as stack:
            with call.sending() if stop_run else contextlib.nullcontext():
                response = self._client.send(request, stream=True)
                stack.callback(response.close)
                call.trace_ref = response.headers.get("X-Snowflake-Request-ID")
                if response.status_code not in tolerate:
                    judge(response, call)
            yield response

    def fetch(self, call: CortexCall, method: str, path: str, body: Any = None) -> Any:
        """Send one request and return its JSON, or ``None`` if there is nothing at ``path``."""
        with self.open(call, method, path, body, tolerate=(404,)) as response:
            if response.status_code == 404:
                return None
            return parse_json(read_body(response.iter_bytes(), max_bytes=call.options.max_response_bytes))

    def end(self, call: CortexCall, method: str, path: str) -> None:
        """Ask for something to be ended. That it is already gone, or over, is no error."""
        with self.open(call, method, path, tolerate=(404, 409)) as response:
            for _ in response.iter_raw():  # A connection can be used again only if it was read to the end.
                pass

    def _credentials(self, call: CortexCall) -> dict[str, str]:
        # Apache's hook has a lock of its own, but a wait for that one would outlast the deadline.
        with contextlib.nullcontext() if self._account.is_fresh else call.scope.holding(self._signing):
            try:
                return self._account.headers()
            except Exception as error:
                if _may_pass(error):
                    raise
                raise self._unusable(
                    f"It gives no token ({_cause(error)}).",
                    "Check its access token, key pair or OAuth settings.",
                ) from None

    def _unusable(self, cause: str, remedy: str) -> ManagedAgentInvocationError:
        return ManagedAgentInvocationError(
            f"The connection {self._conn_id!r} cannot be used. {cause}", remedy=remedy
        )


def _may_pass(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return error.response.status_code in (408, 429) or error.response.status_code >= 500
    return isinstance(error, _NETWORK_ERRORS) or type(error).__name__ in _AZURE_NETWORK_ERRORS


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        # Its body may quote the client's secret or the refresh token.
        return f"the token endpoint answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, KeyError):
        return f"{error} is missing from its extra or from the token endpoint's reply"
    return str(error).removesuffix(".")
