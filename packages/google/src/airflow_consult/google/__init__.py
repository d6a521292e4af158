"""Consult Vertex AI Agent Engine agents from Airflow."""
