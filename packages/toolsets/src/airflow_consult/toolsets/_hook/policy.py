"""Which methods and parameters of a hook are kept from a model. They are recognised by name."""

import re
from collections.abc import Callable
from typing import Any

from airflow_consult.toolsets._hook import http

_HANDS_OUT = (
    r"(?:a?get|create|build|make|open|provide|generate|fetch|refresh|retrieve|access|init\w*)_(?:\w+_)?"
)
_CREDENTIAL_METHOD = re.compile(
    rf"""
    {_HANDS_OUT}(?:
        conn|connections?|(?:conn|connection)_(?:string|uri|url|params|config)|dsn|extras?|fields?
        |credentials?(?:_\w+)?|creds|passwords?|token|sqlalchemy_(?:engine|url)|(?:api|access|private|account)_keys?
        |secret(?:_value|_as_dict)?|auth|auth(?:orization)?_headers?|request_headers?
    )(?:_async)?
    |\w+_token|a?get_(?:uri|engine|conn_to_\w+)|provide_authorized_\w+|connect|authorize|authenticate|login|session
    """,
    re.VERBOSE,
)
# A "client" may also be a customer, so these methods are allowed if they are annotated as returning data.
_CLIENT_METHOD = re.compile(
    rf"{_HANDS_OUT}(?:client(?:_type)?|session|cursor|hook|resource_type)(?:_\w?\d\w*)?"
)
_DATA_TYPE = re.compile(r"(?:dict|list|tuple|str|int|bool|None|Mapping|Sequence|Operation)\b")
_CLIENT_TYPE = re.compile(r"(?:Client|Connection|Credentials|Cursor|Hook)\b")

_ADDRESS = r"(?:base|endpoint|api|proxy|instance)_url|api_endpoint\w*|endpoint_domain_name|\w*airflow_uri"
_WITHHELD = {
    "chooses the connection or the identity": r"""
        (?:\w+_)?conn(?:ection)?(?:_id)?|impersonat\w+|delegate_to|(?:\w+_)?credentials?(?:_\w+)?|auth(?:_\w+)?
        |(?:\w+_)?(?:password|api_key|access_token|secret_key)|token|login|(?:db_)?user(?:name)?
        |(?:\w+_)?role_arn|assume_role\w*|profile_name
        |(?:\w+_)?service_account(?:_\w+)?|user_project|quota_project(?:_id)?|key_path|keyfile\w*
    """,
    "steers the transport": rf"""
        extra_options|extra_args|(?:\w+_)?headers|cookies|prox(?:y|ies)|verify(?:_ssl)?|cert|ssl(?:_\w+)?
        |{_ADDRESS}|host(?:name)?|port|region_name|client|session|transport
        |(?:client|request|botocore|connect|session)_(?:options|config|kwargs|args)|(?:allow|follow)_redirects
        |retry|retry_args|(?:num|max)_retries|timeout|metadata
    """,
    "names a file on the worker": r"file_?name|file_?path|local_\w*(?:path|file|dir|directory)",
    "is passed on as keyword arguments": r"(?:\w+_)?kwargs",
    "is private": r"_\w*",
}
# A required parameter usually says what to work on, so it is offered unless it is one of these.
_STEERS_EVEN_IF_REQUIRED = re.compile(
    rf"(?:\w+_)?conn_id|conn|connection|impersonat\w+|delegate_to|extra_options|{_ADDRESS}|_\w*"
)


def hands_out_access(name: str, returns: str) -> bool:
    """Tell whether a method, with this return annotation, gives a connection, a client or a credential."""
    if _CREDENTIAL_METHOD.fullmatch(name) or _CLIENT_TYPE.search(returns):
        return True
    return bool(_CLIENT_METHOD.fullmatch(name)) and not _DATA_TYPE.match(returns)


def reason_to_withhold(name: str, *, is_required: bool) -> str | None:
    """Say why a model should not set this parameter unless the author exposes it."""
    if is_required and not _STEERS_EVEN_IF_REQUIRED.fullmatch(name):
        return None
    return next((why for why, names in _WITHHELD.items() if re.fullmatch(names, name, re.VERBOSE)), None)


def check_for(hook: type, parameter: str) -> Callable[[Any], Any] | None:
    """Return the check for a parameter that is offered although the hook builds an address from it."""
    if http.is_http_hook(hook):
        return {"endpoint": http.check_endpoint, "headers": http.check_headers}.get(parameter)
    is_google = any(base.__module__.startswith("airflow.providers.google.") for base in hook.__mro__)
    return _check_region if is_google and parameter in ("region", "location") else None


def _check_region(region: Any) -> Any:
    """Google's hooks put it in a host name, as in ``f"{region}-dataproc.googleapis.com"``."""
    if isinstance(region, str) and not re.fullmatch("[A-Za-z0-9-]*", region):
        raise ValueError("give a name of letters, digits and hyphens, such as us-central1")
    return region
