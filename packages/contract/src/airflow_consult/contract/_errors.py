"""The three buckets of failure, and what else an error can say about the call that raised it."""

from typing import Any, Literal, Self

from airflow_consult.contract._compat.apache import also_apaches, apache_error

Bucket = Literal["rejected", "terminal", "transient"]


class ManagedAgentError(Exception):
    """The base of our own errors. An SDK's transient errors do not derive from it.

    :param remedy: What to do about it. A vendor hook adds it to the message, with the agent's name.
    """

    def __init__(self, *args: object, remedy: str | None = None) -> None:
        super().__init__(*args)
        self.remedy = remedy


class ManagedAgentRejected(ManagedAgentError):
    """The agent declined the request, and rephrasing it could help. It never fails over."""

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Apache's toolset and group recognise only Apache's class.
        both: type[Self] = also_apaches(cls, "ManagedAgentRejected")
        return super().__new__(both, *args)


class ManagedAgentInvocationError(ManagedAgentError, RuntimeError):
    """The call failed, and would fail the same way again."""


class ManagedAgentTransientError(ManagedAgentError):
    """The call failed for a reason that may pass, and no SDK error stands for it."""


class ManagedAgentTimeout(ManagedAgentTransientError, TimeoutError):
    """The call reached its deadline and was aborted."""


def timed_out(subject: object, seconds: float | None) -> ManagedAgentTimeout:
    return ManagedAgentTimeout(
        f"{subject} did not answer within {seconds:g} s. Try again, or allow it more time."
    )


def empty_answer(agent: object) -> ManagedAgentInvocationError:
    return ManagedAgentInvocationError(f"{agent} gave an empty answer. Look in the agent's own logs.")


def bucket_of(error: BaseException) -> Bucket:
    """Sort an error, ours or Apache's, by who can recover from it."""
    if isinstance(error, (ManagedAgentRejected, apache_error("ManagedAgentRejected") or ())):
        return "rejected"
    terminal = (ManagedAgentInvocationError, apache_error("ManagedAgentInvocationError") or ())
    # A plain ValueError or TypeError is the caller's mistake, and a retry would repeat it.
    if isinstance(error, terminal) or type(error) in (ValueError, TypeError):
        return "terminal"
    return "transient"


def mark(error: BaseException, *, never_ran: bool, retry_after: float | None = None) -> None:
    """Record for a failover group what is known about the call that raised ``error``.

    :param never_ran: The agent certainly did not start on the request.
    :param retry_after: Seconds that the platform asked callers to wait.
    """
    # Attributes, not classes, because an SDK's error keeps its own type.
    vars(error).update(never_ran=never_ran, retry_after=retry_after)


def never_ran(error: BaseException) -> bool:
    """Tell whether the agent certainly did not start on the request that raised ``error``."""
    return bool(vars(error).get("never_ran", isinstance(error, ConnectionRefusedError)))


def retry_after(error: BaseException) -> float | None:
    """Return the seconds that the platform asked callers to wait, if it did."""
    seconds = vars(error).get("retry_after")
    return seconds if isinstance(seconds, int | float) else None
