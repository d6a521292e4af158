"""pydantic-ai toolsets for cloud-hosted agents and for any Airflow hook."""
