"""Emulators, test helpers and the airflow-consult command."""
