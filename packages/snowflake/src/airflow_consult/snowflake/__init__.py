"""Consult Snowflake Cortex Agents from Airflow."""
