"""What ``airflow providers list`` shows."""


def get_provider_info() -> dict[str, str]:
    return {
        "package-name": "airflow-consult-snowflake",
        "name": "airflow-consult snowflake",
        "description": "Consult Snowflake Cortex Agents from Airflow",
    }
