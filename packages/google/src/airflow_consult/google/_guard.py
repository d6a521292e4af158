"""Lets the hook be imported and give its SDK client where the contract is not installed."""

from importlib.util import find_spec
from typing import NoReturn

from airflow_consult.google._sdk import AgentEngineSdkHook


class AgentEngineHook(AgentEngineSdkHook):
    """The hook without the contract."""

    def agent(self, *args: object, **kwargs: object) -> NoReturn:
        from airflow.exceptions import AirflowOptionalProviderFeatureException

        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-google[contract], "
            "or airflow-consult-google[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent


def hook_class() -> type[AgentEngineSdkHook]:
    # Only absence counts, so that a broken contract shows its own error.
    if find_spec("airflow_consult.contract") is None:
        return AgentEngineHook
    from airflow_consult.google import _hook

    return _hook.AgentEngineHook
