"""What all calls to one project share: the connections, and a token from Microsoft Entra ID."""

import logging
import time
from typing import Any

from airflow_consult.azure._connection import Access
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter import Shared, is_transient_status
from airflow_consult.contract.adapter.http import new_client
from azure.core.credentials import AccessToken
from azure.core.exceptions import AzureError, ClientAuthenticationError, ServiceResponseError

_MARGIN_SECONDS = 120


class Project:
    def __init__(self, access: Access) -> None:
        self.endpoint, self.client = access.endpoint, new_client()
        self.a2a_versions, self._scope = ["1.0", "0.3"], access.scope
        self._credential = access.credential(
            retry_total=0,  # The SDK would sleep between retries, where no deadline can reach it.
            raw_response_hook=_raise_for_outage,
            http_logging_level=logging.DEBUG,  # Otherwise each task logs pages of headers.
        )
        self._token = Shared[AccessToken](lambda token: token.expires_on - time.time() >= _MARGIN_SECONDS)

    def credentials(self) -> dict[str, str]:
        return {"Authorization": f"Bearer {self._token.get(self._fetch).token}"}

    def _fetch(self) -> AccessToken:
        try:
            return self._credential.get_token(self._scope)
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
    if is_transient_status(status):
        raise ServiceResponseError(
            f"Microsoft Entra ID answered {status} to a request for a token. Try again later."
        )
