"""What ``airflow providers list`` shows."""


def get_provider_info() -> dict[str, str]:
    return {
        "package-name": "airflow-consult-operators",
        "name": "airflow-consult operators",
        "description": "An Airflow operator that consults any cloud-hosted agent",
    }
