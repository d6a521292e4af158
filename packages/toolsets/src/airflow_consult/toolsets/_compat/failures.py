"""Every Airflow: errors after which a task is not retried. Importing this imports Airflow."""

from typing import TYPE_CHECKING

from airflow_consult.contract import ManagedAgentTimeout

if TYPE_CHECKING:
    AirflowFailException = Exception
else:
    try:
        from airflow.sdk.exceptions import AirflowFailException  # From 3.2.
    except ImportError:
        from airflow.exceptions import AirflowFailException


class OutcomeUnknown(AirflowFailException):
    """A write may or may not have happened, so another try could repeat it."""


class WriteTimeout(OutcomeUnknown, ManagedAgentTimeout):
    """A write passed its deadline."""
