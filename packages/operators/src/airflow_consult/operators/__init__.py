"""An Airflow operator that consults any cloud-hosted agent."""
