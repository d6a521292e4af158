"""How long a release may take, when it is repeated, and how long a caller waits for it."""

import functools
import math
import random
import time
from collections.abc import Callable
from dataclasses import dataclass

from airflow_consult.contract._errors import bucket_of
from airflow_consult.contract._runtime.scope import Action, current_scope

RELEASE_SECONDS = 30.0
"""The deadline of one release, with its repeats. It goes on in the background if its caller leaves."""

_WAIT_AFTER_REPLY_SECONDS, _WAIT_AFTER_SILENCE_SECONDS = 5.0, 2.0
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.05, 2.0


@dataclass
class _Pulse:
    last_release: float = -math.inf


@functools.lru_cache(maxsize=1024)
def _pulse_of(agent: object) -> _Pulse:
    return _Pulse()


def persist(agent: object, release: Action, on_second_failure: Callable[[], object]) -> None:
    """Run ``release``, again after each transient error, for as long as the current scope lasts."""
    scope, backoff = current_scope(), _FIRST_BACKOFF_SECONDS
    while True:
        try:
            release()
            _pulse_of(agent).last_release = time.monotonic()
            return
        except Exception as error:
            if bucket_of(error) != "transient" or time.monotonic() + backoff >= scope.deadline:
                raise
        if backoff > _FIRST_BACKOFF_SECONDS:
            on_second_failure()
        scope.sleep(backoff * random.uniform(0.5, 1))  # A burst of calls must not come back as one.
        backoff = min(backoff * 2, _LONGEST_BACKOFF_SECONDS)


def awaited_until(agent: object, since: float, *, has_replied: bool, deadline: float) -> float:
    """Return when a caller, waiting for releases ``since`` its call ended, leaves them to the background.

    The process may exit then. So the wait starts again whenever another release of the same agent succeeds,
    which shows that the platform is up and this process merely busy.
    """
    since = max(since, _pulse_of(agent).last_release)
    longer = min(since + _WAIT_AFTER_REPLY_SECONDS, deadline) if has_replied else since
    return max(longer, since + _WAIT_AFTER_SILENCE_SECONDS)
