"""Consult any A2A agent from Airflow."""
