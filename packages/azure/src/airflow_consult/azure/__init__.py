"""Consult Azure AI Foundry agents from Airflow."""
