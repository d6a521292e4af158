"""Keeps the requests of an ``HttpHook`` under its connection's base URL."""

import re
from collections.abc import Mapping
from typing import Any
from urllib.parse import unquote, urljoin, urlsplit

from pydantic_ai import ModelRetry

from airflow_consult.contract.adapter import climbs_out

_PROVIDER = "airflow.providers.http.hooks.http"
_ABSOLUTE = re.compile(r"\s*(?://|[A-Za-z][A-Za-z0-9+.-]*://)")
_ODD_CHARACTER = re.compile(r"[\\\x00-\x1f]")
_ROUTING_HEADER = re.compile(r"host|forwarded|x-(?:forwarded-.*|original-.*|rewrite-url|host|.*method.*)")


def is_http_hook(kind: type) -> bool:
    """Tell whether the class is, or derives from, a hook of Airflow's HTTP provider."""
    return any(base.__module__ == _PROVIDER for base in kind.__mro__)


def check_endpoint(endpoint: Any) -> Any:
    """Refuse an endpoint that some server could read as lying outside the base URL."""
    path = re.split("[?#]", endpoint)[0] if isinstance(endpoint, str) else ""
    if _ABSOLUTE.match(path) or climbs_out(path, also=_ODD_CHARACTER.search):
        raise ValueError("give a path under the API's base URL, without a host, '..' or backslashes")
    return endpoint


def check_headers(headers: Any) -> Any:
    """Refuse headers with which a proxy or a server would route the request elsewhere."""
    for name in headers if isinstance(headers, Mapping) else ():
        if _ROUTING_HEADER.fullmatch(str(name).strip().lower().replace("_", "-")):
            raise ValueError(f"the header {name} cannot be set")
    return headers


def confine(hook: Any, connections: list[Any]) -> None:
    """Hold this instance to its base URL, through redirects too, whichever of its methods is called."""
    if hasattr(hook, "run_and_check"):
        _confine_requests(hook, connections)
    else:
        _check_host(hook, connections)
        _confine_aiohttp(hook)


def _check_host(hook: Any, connections: list[Any]) -> None:
    """Refuse to go on without a host, as the endpoint would then supply one. A subclass may know its own."""
    hosts = [getattr(hook, name, "") for name in ("base_url", "default_host")]
    hosts += [connection.host for connection in connections[:1]]
    if connections and not any(re.match(r"[^:/\s]", (host or "").rpartition("://")[2]) for host in hosts):
        raise ValueError(
            f"The connection {connections[0].conn_id!r} has no host, so the model would choose where its "
            "requests go. Give the connection a host."
        )


def _confine_requests(hook: Any, connections: list[Any]) -> None:
    get_conn = hook.get_conn

    def get_confined_conn(*args: Any, **kwargs: Any) -> Any:
        session = get_conn(*args, **kwargs)
        _check_host(hook, connections)
        if hasattr(session, "get_redirect_target"):  # A subclass may give something else.
            _confine_session(session, hook)
        return session

    hook.get_conn = get_confined_conn


def _confine_session(session: Any, hook: Any) -> None:
    kind = type(session)

    def send(request: Any, **options: Any) -> Any:
        if not _is_under(request.url, hook.base_url):
            raise ModelRetry("That request would leave the API's base URL, so it was not sent.")
        # Streamed, so that no more of a large body is fetched than the model can be shown.
        return kind.send(session, request, **{**options, "stream": True})

    def get_redirect_target(response: Any) -> Any:
        """Give no target for a redirect that leads away, which makes it the response."""
        location = kind.get_redirect_target(session, response)
        target = urljoin(response.url, location or "")
        stays = urlsplit(target)[:2] == urlsplit(response.url)[:2] and _is_under(target, hook.base_url)
        return location if stays else None

    session.send, session.get_redirect_target = send, get_redirect_target


def _confine_aiohttp(hook: Any) -> None:
    """Put our ``run`` just above the provider's, as a subclass may reach that through ``super()``."""
    kind = type(hook)
    base: Any = next(each for each in kind.__mro__ if each.__module__ == _PROVIDER)

    async def run(
        self: Any, session: Any = None, *args: Any, extra_options: Any = None, **kwargs: Any
    ) -> Any:
        import aiohttp

        options = {**(extra_options or {}), "allow_redirects": False, "raise_for_status": _keep_the_body}
        # Given no session, the hook closes its own before the body has been read.
        async with aiohttp.ClientSession() as own:
            response = await base.run(self, session or own, *args, extra_options=options, **kwargs)
            await response.read()
            return response

    confined = type(kind.__name__, (base,), {"run": run})
    hook.__class__ = confined if kind is base else type(kind.__name__, (kind, confined), {})


async def _keep_the_body(response: Any) -> None:
    """An error from aiohttp has the response's reason, and not its body."""
    if not response.ok:
        response.reason = f"{response.reason}\n{await response.text(errors='replace')}"


def _is_under(url: str, base_url: str) -> bool:
    path, base = urlsplit(url).path, urlsplit(base_url).path.rstrip("/")
    return not climbs_out(path, also=_ODD_CHARACTER.search) and f"{unquote(path)}/".startswith(
        f"{unquote(base)}/"
    )
