"""How a request is spelled in each version of A2A. Replies are read alike in both."""

from collections.abc import Mapping
from typing import Any, NamedTuple


class Dialect(NamedTuple):
    """Method names, headers, and the fixed fields of a message, a text part and a send's configuration."""

    send: str
    get: str
    cancel: str
    headers: Mapping[str, str]
    message: Mapping[str, str]
    text_part: Mapping[str, str]
    without_waiting: Mapping[str, Any]


_BY_MAJOR_VERSION = {
    "1": Dialect(
        send="SendMessage",
        get="GetTask",
        cancel="CancelTask",
        headers={"A2A-Version": "1.0"},
        message={"role": "ROLE_USER"},
        text_part={},
        without_waiting={"returnImmediately": True},
    ),
    # Many 0.3 servers still print 0.2.x on their cards, and these three methods are the same in both.
    "0": Dialect(
        send="message/send",
        get="tasks/get",
        cancel="tasks/cancel",
        headers={},
        message={"kind": "message", "role": "user"},
        text_part={"kind": "text"},
        without_waiting={"blocking": False},
    ),
}


def dialect_of(version: str) -> Dialect | None:
    """Return the dialect for a card's protocol version, if there is one."""
    return _BY_MAJOR_VERSION.get(version.strip().lower().removeprefix("v").partition(".")[0])
