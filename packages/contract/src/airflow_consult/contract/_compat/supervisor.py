"""Airflow 3.0 to 3.3: makes a task's channel to its supervisor safe for threads.

Without a lock, two threads that look up a connection or a variable at once can take each other's replies.
Any hook method may make such a look-up, so the lock has to sit on the channel and not around our own calls.
"""

import functools
import sys
import threading
from typing import Any

_FIRST_LOCKED_RELEASE = (3, 4)
_channel_lock = threading.RLock()


def lock_supervisor_channel() -> None:
    """Serialize requests to the supervisor, if this process has an unlocked channel."""
    channel = getattr(sys.modules.get("airflow.sdk.execution_time.comms"), "CommsDecoder", None)
    if channel is not None:
        _serialize(channel)


@functools.cache
def _serialize(channel: Any) -> None:
    release = tuple(int(part) for part in sys.modules["airflow"].__version__.split(".")[:2])
    if release >= _FIRST_LOCKED_RELEASE or not hasattr(channel, "send"):
        return
    send = channel.send

    @functools.wraps(send)
    def locked_send(*args: Any, **kwargs: Any) -> Any:
        with _channel_lock:
            return send(*args, **kwargs)

    channel.send = locked_send
