"""Airflow's names that have moved between releases."""

from typing import TYPE_CHECKING

from airflow import __version__

__all__ = ["RELEASE", "BaseOperator", "conf", "redact"]

RELEASE = tuple(int(part) for part in __version__.split(".")[:2])

if TYPE_CHECKING or RELEASE >= (3, 2):
    from airflow.sdk import BaseOperator, conf
    from airflow.sdk.log import redact  # type: ignore[attr-defined]
elif RELEASE == (3, 1):
    from airflow.configuration import conf
    from airflow.sdk import BaseOperator
    from airflow.sdk.log import redact
elif RELEASE == (3, 0):
    from airflow.configuration import conf
    from airflow.sdk import BaseOperator
    from airflow.sdk.execution_time.secrets_masker import redact
else:
    from airflow.configuration import conf
    from airflow.models.baseoperator import BaseOperator
    from airflow.utils.log.secrets_masker import redact
