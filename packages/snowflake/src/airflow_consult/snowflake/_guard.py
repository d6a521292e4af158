"""Lets the hook be imported and give its SDK client where the contract is not installed."""

from importlib.util import find_spec
from typing import NoReturn

from airflow_consult.snowflake._sdk import CortexSdkHook


class CortexAgentHook(CortexSdkHook):
    """The hook without the contract."""

    def agent(self, *args: object, **kwargs: object) -> NoReturn:
        from airflow.exceptions import AirflowOptionalProviderFeatureException

        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-snowflake[contract], "
            "or airflow-consult-snowflake[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent


def hook_class() -> type[CortexSdkHook]:
    # Only absence counts, so that a broken contract shows its own error.
    if find_spec("airflow_consult.contract") is None:
        return CortexAgentHook
    from airflow_consult.snowflake import _hook

    return _hook.CortexAgentHook
