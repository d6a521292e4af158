"""OAuth's client credentials grant: a client's id and secret for a token that expires."""

import re
import time
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple
from urllib.parse import quote

import httpx2

# A server need not say how long a token lasts.
_ASSUMED_LIFETIME_SECONDS = 300.0
_SHARE_OF_LIFETIME_USED = 0.8
_TOKEN = re.compile(r"[!-~]+")
_ERROR_CODE = re.compile(r"[a-z_]{1,40}")


class Token(NamedTuple):
    value: str
    renew_at: float

    def is_fresh(self) -> bool:
        return time.monotonic() < self.renew_at


@dataclass(frozen=True, repr=False)
class OAuthClient:
    """:param fields: What the request for a token names besides the grant, such as a ``scope``."""

    endpoint: httpx2.URL
    client_id: str
    secret: str
    fields: Mapping[str, str]

    def fetch(self, client: httpx2.Client) -> Token:
        """Return a new token. Raise ``httpx2.HTTPStatusError``, or ``ValueError`` for a reply without one."""
        asked_at, form = time.monotonic(), {"grant_type": "client_credentials", **self.fields}
        basic = quote(self.client_id, safe=""), quote(self.secret, safe="")
        response = client.post(self.endpoint, data=form, auth=basic)
        if response.status_code in (400, 401):  # The standard also lets a server want them in the form.
            form |= {"client_id": self.client_id, "client_secret": self.secret}
            response = client.post(self.endpoint, data=form)
        reply = _object_in(response)
        if not response.is_success:
            # Only the code is shown, as a description may quote the secret.
            code = f" ({reply['error']})" if _ERROR_CODE.fullmatch(str(reply.get("error"))) else ""
            message = f"The token endpoint answered {response.status_code} {response.reason_phrase}{code}."
            raise httpx2.HTTPStatusError(message, request=response.request, response=response)
        if not isinstance(token := reply.get("access_token"), str) or not _TOKEN.fullmatch(token):
            raise ValueError("The token endpoint's reply has no usable access_token.")
        lifetime = float(reply.get("expires_in") or _ASSUMED_LIFETIME_SECONDS)
        return Token(token, asked_at + lifetime * _SHARE_OF_LIFETIME_USED)


def _object_in(response: httpx2.Response) -> dict[str, Any]:
    try:
        reply = response.json()
    except ValueError:
        return {}
    return reply if isinstance(reply, dict) else {}
