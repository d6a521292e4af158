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
_WAIT_WHILE_FAILING_SECONDS = 0.5
_FIRST_BACKOFF_SECONDS, _LONGEST_BACKOFF_SECONDS = 0.05, 2.0


@dataclass
class _Pulse:
    """How an agent's releases are faring."""

    last_release: float = -math.inf
    stuck_since: float = math.inf  # When one began that has not ended, with none succeeding since.


@functools.lru_cache(maxsize=1024)
def _pulse_of(agent: object) -> _Pulse:
    return _Pulse()


def persist(agent: object, release: Action, on_second_failure: Callable[[], object]) -> None:
    """Run ``release``, again after each transient error, for as long as the current scope lasts."""
    pulse = _pulse_of(agent)
    pulse.stuck_since = min(pulse.stuck_since, time.monotonic())
    try:
        _repeat(release, on_second_failure)
        pulse.last_release = time.monotonic()
    finally:
        pulse.stuck_since = math.inf


def _repeat(release: Action, on_second_failure: Callable[[], object]) -> None:
    scope, backoff = current_scope(), _FIRST_BACKOFF_SECONDS
    while True:
        try:
            release()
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
    which shows that the platform is up and this process merely busy. Time that an earlier caller has waited
    in vain counts too.
    """
    pulse = _pulse_of(agent)
    start = max(min(since, pulse.stuck_since), pulse.last_release)
    longer = min(start + _WAIT_AFTER_REPLY_SECONDS, deadline) if has_replied else start
    return max(longer, start + _WAIT_AFTER_SILENCE_SECONDS, since + _WAIT_WHILE_FAILING_SECONDS)
