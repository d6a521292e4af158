"""What ``airflow providers list`` shows."""


def get_provider_info() -> dict[str, str]:
    return {
        "package-name": "airflow-consult-amazon",
        "name": "airflow-consult amazon",
        "description": "Consult Amazon Bedrock AgentCore agents from Airflow",
    }
