"""What ``airflow providers list`` shows."""


def get_provider_info() -> dict[str, str]:
    return {
        "package-name": "airflow-consult-azure",
        "name": "airflow-consult azure",
        "description": "Consult Azure AI Foundry agents from Airflow",
    }
