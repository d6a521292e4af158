"""The hook where the contract is not installed: it gives its SDK client, and refuses the rest."""

from typing import NoReturn

from airflow.exceptions import AirflowOptionalProviderFeatureException

from airflow_consult.a2a._sdk import A2ASdkHook


class A2AAgentHook(A2ASdkHook):
    def agent(self, *args: object, **kwargs: object) -> NoReturn:
        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-a2a[contract], "
            "or airflow-consult-a2a[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent
