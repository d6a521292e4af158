"""What ``airflow-consult demo`` runs. Start with the Dag, ``dags/review_claim.py``."""

from airflow_consult.devkit.demo._account import account_of, introduction
from airflow_consult.devkit.demo._embedded import isolate, run
from airflow_consult.devkit.demo._model import scripted_model

__all__ = ["account_of", "introduction", "isolate", "run", "scripted_model"]
