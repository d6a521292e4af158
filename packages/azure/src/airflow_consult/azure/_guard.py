"""Lets the hook be imported and give its SDK client where the contract is not installed."""

from importlib.util import find_spec
from typing import NoReturn

from airflow_consult.azure._sdk import FoundrySdkHook


class FoundryAgentHook(FoundrySdkHook):
    """The hook without the contract."""

    def agent(self, *args: object, **kwargs: object) -> NoReturn:
        from airflow.exceptions import AirflowOptionalProviderFeatureException

        raise AirflowOptionalProviderFeatureException(
            "Consulting an agent needs an extra: install airflow-consult-azure[contract], "
            "or airflow-consult-azure[common.ai] to get the toolsets too."
        )

    resolve_agent = get_agent_capabilities = invoke_agent = agent


def hook_class() -> type[FoundrySdkHook]:
    # Only absence counts, so that a broken contract shows its own error.
    if find_spec("airflow_consult.contract") is None:
        return FoundryAgentHook
    from airflow_consult.azure import _hook

    return _hook.FoundryAgentHook
