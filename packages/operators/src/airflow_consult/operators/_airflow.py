"""Airflow's names that have moved between releases."""

from typing import TYPE_CHECKING

from airflow import __version__

__all__ = ["RELEASE", "BaseOperator", "conf"]

RELEASE = tuple(int(part) for part in __version__.split(".")[:2])

if TYPE_CHECKING or RELEASE >= (3, 2):
    from airflow.sdk import BaseOperator, conf
elif RELEASE >= (3, 0):
    from airflow.configuration import conf
    from airflow.sdk import BaseOperator
else:
    from airflow.configuration import conf
    from airflow.models.baseoperator import BaseOperator
