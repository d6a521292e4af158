"""What ``airflow providers list`` shows."""


def get_provider_info() -> dict[str, str]:
    return {
        "package-name": "airflow-consult-google",
        "name": "airflow-consult google",
        "description": "Consult Vertex AI Agent Engine agents from Airflow",
    }
