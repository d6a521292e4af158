"""The hook where the contract is not installed: it gives its SDK client, and refuses the rest."""

from typing import NoReturn

from airflow.exceptions import AirflowOptionalProviderFeatureException

from airflow_consult.snowflake._sdk import CortexSdkHook


class CortexAgentHook(CortexSdkHook):
    def agent(self, *args: object, **kwargs: object) -> NoReturn:
        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-snowflake[contract], "
            "or airflow-consult-snowflake[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent
