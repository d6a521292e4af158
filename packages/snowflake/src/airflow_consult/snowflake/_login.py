"""One connection's client and credentials, which all of its calls share."""

import time
from collections.abc import Callable

import requests

from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import Shared, is_transient_status
from airflow_consult.contract.adapter.http import new_client
from airflow_consult.snowflake._account import Account

_NETWORK_ERRORS = (
    requests.ConnectionError,
    requests.Timeout,
    requests.exceptions.ChunkedEncodingError,
    ConnectionError,
    TimeoutError,
)
# By name, as Azure's library is there only for those who sign in through it.
_AZURE_NETWORK_ERRORS = ("ServiceRequestError", "ServiceResponseError")


class Login:
    def __init__(self, conn_id: str, find_account: Callable[[], Account]) -> None:
        self._unusable = f"The connection {conn_id!r} cannot be used."
        try:
            self._account = find_account()
        except ValueError as error:
            raise ValueError(f"{self._unusable} {error} Correct the connection.") from None
        headers = {"User-Agent": "airflow-consult", "Accept": "application/json"}
        self.client = new_client(
            base_url=self._account.url, verify=self._account.tls, proxy=self._account.proxy, headers=headers
        )
        # Apache's hook has a lock of its own, but a wait for that one would outlast the deadline.
        self._signed = Shared[tuple[dict[str, str], float]](lambda signed: time.monotonic() < signed[1])

    def headers(self) -> dict[str, str]:
        try:
            return self._signed.get(self._account.sign)[0]
        except Exception as error:
            if _is_transient(error):
                raise
            raise ManagedAgentInvocationError(
                f"{self._unusable} It gives no token ({_cause(error)}).",
                remedy="Check its access token, key pair or OAuth settings.",
            ) from None


def _is_transient(error: Exception) -> bool:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        return is_transient_status(error.response.status_code)
    return isinstance(error, _NETWORK_ERRORS) or type(error).__name__ in _AZURE_NETWORK_ERRORS


def _cause(error: Exception) -> str:
    if isinstance(error, requests.HTTPError) and error.response is not None:
        # Its body may quote the client's secret or the refresh token.
        return f"the token endpoint answered {error.response.status_code} {error.response.reason}"
    if isinstance(error, KeyError):
        return f"{error} is missing from its extra or from the token endpoint's reply"
    return str(error).removesuffix(".")
