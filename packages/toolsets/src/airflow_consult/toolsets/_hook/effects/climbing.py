"""Refuses an argument that would climb out of whatever path a hook puts in front of it."""

import re
from collections.abc import Iterable, Mapping
from pathlib import PurePath
from typing import Any
from urllib.parse import unquote

from airflow_consult.contract.adapter import climbs_out
from airflow_consult.toolsets._hook.effects.naming import Refused

_MOST_DECODINGS = 5
_PARENT = re.compile(r"\s*\.\.\s*(?:[;?#].*)?")
_PROSE = re.compile(r"""\S\n.*\S\s|\S[\s"'`(=]\.\./""", re.DOTALL)


def check_arguments(arguments: Mapping[str, Any]) -> None:
    """Refuse a path at once, as SFTP, gRPC and others send it unheard. Prose and nested data may pass."""
    for name, value in arguments.items():
        for item in value if isinstance(value, list | tuple | set) else [value]:
            if isinstance(item, str | PurePath) and _climbs(str(item)) and not _PROSE.search(str(item)):
                raise Refused(f"{name} may not climb out with '..'.")


def check_request(path: str, by_model: Iterable[str]) -> None:
    """Refuse a request that an argument has led upwards. Most libraries resolve ``..`` before they send."""
    for text in filter(_climbs, by_model):
        segments = _segments(re.split("[?#]", text)[0])
        parents = [number for number, segment in enumerate(segments) if _PARENT.fullmatch(segment)]
        rest = "/".join(filter(".".__ne__, segments[parents[-1] + 1 :])).strip("/") if parents else None
        if climbs_out(path) or (rest is not None and rest in "/".join(_segments(path))):
            raise Refused("An argument may not climb out with '..'.")


def _climbs(text: str) -> bool:
    depth = 0
    for segment in _segments(text) if "." in text or "%" in text else ():
        depth += -1 if _PARENT.fullmatch(segment) else segment not in ("", ".")
        if depth < 0:
            return True
    return False


def _segments(text: str) -> list[str]:
    for _ in range(_MOST_DECODINGS):  # Each proxy on the way may decode the path once more.
        text = unquote(text)
    return re.split(r"[/\\]", re.sub("[\t\r\n]", "", text))
