"""Which methods are plainly reads, and which methods and parameters are not offered at all.

Names decide only what is offered. What an offered argument may do is judged in ``effects``.
"""

import re
import sys
from collections.abc import Callable
from typing import Any

from airflow_consult.toolsets._hook import http
from airflow_consult.toolsets._hook.contents import contents_of

_READING_VERB = re.compile(
    "[am]?get|check|count|describe|distinct|exists|fetch|find|has|head|is|isdir|isfile|list|listdir|lookup|ls"
    "|read|retrieve|[am]?search|select|show|stat"
)
# Most query languages can write, as SQL, Flux and Cypher can. Those of these modules cannot.
_QUERIES_ONLY_READ = re.compile(
    r"simple_salesforce\.|airflow\.providers\..*\.(?:dataform|dynamodb|salesforce)$"
)
# Slack puts the verb last, as in users_lookupByEmail.
_SLACK_READ = re.compile(r"search_\w+|\w+_(?:history|info|list|members|replies|(?:get|lookup)[A-Za-z]*)")
# With one of these, a name says that more happens: get_or_create, read_and_delete.
_MORE_THAN_READING = {"and", "or", "then", "to", "into", "lock"}

_HANDS_OUT = (
    r"(?:a?get|create|build|make|open|provide|generate|fetch|refresh|retrieve|access|init\w*)_(?:\w+_)?"
)
_CREDENTIAL_METHOD = re.compile(
    rf"""
    {_HANDS_OUT}(?:
        conn|connections?|(?:conn|connection)_(?:string|uri|url|params|config)|dsn|extras?
        |credentials?(?:_\w+)?|creds|passwords?|token|sqlalchemy_(?:engine|url)|(?:api|access|private|account)_keys?
        |secret(?:_value|_as_dict)?|auth|auth(?:orization)?_headers?|request_headers?
    )(?:_async)?
    |\w+_token|a?get_(?:uri|engine|field|conn_to_\w+)|provide_authorized_\w+|connect|authorize|authenticate|login|session
    """,
    re.VERBOSE,
)
# A "client" may also be a customer, so these methods are allowed if they are annotated as returning data.
_CLIENT_METHOD = re.compile(
    rf"{_HANDS_OUT}(?:client(?:_type)?|session|cursor|hook|resource_type)(?:_\w?\d\w*)?"
)
_DATA_TYPE = re.compile(r"(?:dict|list|tuple|str|int|bool|None|Mapping|Sequence|Operation)\b")
_CLIENT_TYPE = re.compile(r"(?:Client|Connection|Credentials|Hook)\b")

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


def is_plainly_a_read(owner: type, name: str) -> bool:
    """Tell whether a method's name leaves no doubt. A client may have a list of its own."""
    if owner.__module__.startswith("redis."):
        return name.upper().removesuffix("_ITER") in _redis_reads()
    if owner.__module__.startswith("slack_sdk."):
        return bool(_SLACK_READ.fullmatch(name))
    words = _words(name)
    if words[0] == "check" and {"in", "out"}.intersection(words):
        return False
    is_read = _READING_VERB.fullmatch(words[0]) or words[-1] == "exists" or _is_pipeline(owner, name)
    is_harmless_query = is_a_query(name) and _QUERIES_ONLY_READ.match(owner.__module__)
    return bool(is_read or is_harmless_query) and not _MORE_THAN_READING.intersection(words)


def is_a_query(name: str) -> bool:
    """Tell whether a method hands one query to a server, in a language that may be able to write."""
    words = _words(name)
    return words[0] in ("query", "scan") or words == ["make", "query"]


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


def check_for(hook: type, method: str, parameter: str, *, can_write: bool) -> Callable[[Any], Any] | None:
    """Return the check for a parameter that is offered although it could write, or give an address."""
    if _is_pipeline(hook, method) and not can_write:
        return _check_pipeline
    if http.is_http_hook(hook):
        return {"endpoint": http.check_endpoint, "headers": http.check_headers}.get(parameter)
    is_google = any(base.__module__.startswith("airflow.providers.google.") for base in hook.__mro__)
    return _check_region if is_google and parameter in ("region", "location") else None


def _words(name: str) -> list[str]:
    return re.sub("(?<=[a-z])(?=[A-Z])", "_", name).lower().removeprefix("batch_").split("_")


def _redis_reads() -> set[str]:
    listed = getattr(sys.modules.get("redis.commands.cluster"), "READ_COMMANDS", ())
    return {*listed, "HSCAN", "SCAN", "SSCAN", "TYPE", "XLEN", "XRANGE", "XREVRANGE", "ZSCAN"}


def _is_pipeline(hook: type, method: str) -> bool:
    return method == "aggregate" and any(base.__name__ == "MongoHook" for base in hook.__mro__)


def _check_pipeline(stages: Any) -> Any:
    if any(held.name in ("$out", "$merge") for held in contents_of(stages)):
        raise ValueError("this tool is read-only, so leave out $out and $merge")
    return stages


def _check_region(region: Any) -> Any:
    """Google's hooks put it in a host name, as in ``f"{region}-dataproc.googleapis.com"``."""
    if isinstance(region, str) and not re.fullmatch("[A-Za-z0-9-]*", region):
        raise ValueError("give a name of letters, digits and hyphens, such as us-central1")
    return region
