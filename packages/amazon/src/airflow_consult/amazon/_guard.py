"""Lets the hook be imported and give its SDK client where the contract is not installed."""

from importlib.util import find_spec
from typing import NoReturn

from airflow_consult.amazon._sdk import AgentCoreSdkHook


class BedrockAgentCoreHook(AgentCoreSdkHook):
    """The hook without the contract."""

    def agent(self, *args: object, **kwargs: object) -> NoReturn:
        from airflow.exceptions import AirflowOptionalProviderFeatureException

        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-amazon[contract], "
            "or airflow-consult-amazon[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent


def hook_class() -> type[AgentCoreSdkHook]:
    # Only absence counts, so that a broken contract shows its own error.
    if find_spec("airflow_consult.contract") is None:
        return BedrockAgentCoreHook
    from airflow_consult.amazon import _hook

    return _hook.BedrockAgentCoreHook
