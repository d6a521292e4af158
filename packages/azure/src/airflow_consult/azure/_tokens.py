"""Access tokens from Microsoft Entra ID."""

import logging
import threading
import time
from typing import Any

from airflow_consult.azure._connection import Access
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import Scope
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError, ClientAuthenticationError, ServiceResponseError

_AUDIENCE = "https://ai.azure.com/.default"
_RENEW_BEFORE_SECONDS = 120


class Tokens:
    """One token at a time for all calls, fetched by whichever first needs it."""

    def __init__(self, access: Access) -> None:
        self._credential = access.credential(
            retry_total=0,  # The SDK would sleep between retries, where no deadline can reach it.
            raw_response_hook=_raise_for_outage,
            http_logging_level=logging.DEBUG,  # Or every task's log opens with pages of headers.
        )
        self._token = AccessToken("", 0)
        self._fetching = threading.Lock()

    def current(self, scope: Scope) -> str:
        """Return a token that is not about to expire."""
        if self._is_stale():
            with scope.holding(self._fetching):
                if self._is_stale():
                    self._token = self._fetch()
        return self._token.token

    def _is_stale(self) -> bool:
        return self._token.expires_on - time.time() < _RENEW_BEFORE_SECONDS

    def _fetch(self) -> AccessToken:
        try:
            return self._credential.get_token(_AUDIENCE)
        except ClientAuthenticationError as error:
            # The SDK gives this one class to a wrong secret and to an outage alike.
            cause = error.__cause__
            if isinstance(cause, AzureError) and not isinstance(cause, ClientAuthenticationError):
                raise cause from cause.inner_exception
            raise ManagedAgentInvocationError(
                f"Microsoft Entra ID gave no token. {error.message}",
                remedy="Check the connection's credentials.",
            ) from error


def _raise_for_outage(exchange: Any) -> None:
    status = exchange.http_response.status_code
    if status in (408, 429) or status >= 500:
        raise ServiceResponseError(
            f"Microsoft Entra ID answered {status} to a request for a token. Try again later."
        )
