"""What ``airflow providers list`` shows."""


def get_provider_info() -> dict[str, str]:
    return {
        "package-name": "airflow-consult-a2a",
        "name": "airflow-consult a2a",
        "description": "Consult any A2A agent from Airflow",
    }
