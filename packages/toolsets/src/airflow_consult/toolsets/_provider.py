"""What ``airflow providers list`` shows."""


def get_provider_info() -> dict[str, str]:
    return {
        "package-name": "airflow-consult-toolsets",
        "name": "airflow-consult toolsets",
        "description": "pydantic-ai toolsets for cloud-hosted agents and for any Airflow hook",
    }
