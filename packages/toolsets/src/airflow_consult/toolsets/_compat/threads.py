"""Python 3.11 raises no audit event when a thread starts."""

import functools
import sys
import threading


def announce_new_threads() -> None:
    """From now on, raise an event like the one that later Pythons raise themselves."""
    start = threading.Thread.start

    @functools.wraps(start)
    def announced_start(thread: threading.Thread) -> None:
        sys.audit("airflow_consult.start_thread", start.__get__(thread))
        start(thread)

    if sys.version_info < (3, 12):
        setattr(threading.Thread, "start", announced_start)  # noqa: B010
