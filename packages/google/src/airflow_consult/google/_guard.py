"""The hook where the contract is not installed: it gives its SDK client, and refuses the rest."""

from typing import NoReturn

from airflow.exceptions import AirflowOptionalProviderFeatureException

from airflow_consult.google._sdk import AgentEngineSdkHook


class AgentEngineHook(AgentEngineSdkHook):
    def agent(self, *args: object, **kwargs: object) -> NoReturn:
        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-google[contract], "
            "or airflow-consult-google[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent
