"""The options of a Foundry agent."""

from collections.abc import Iterable

from airflow_consult.contract.adapter import AgentOptions, Key


class FoundryOptions(AgentOptions):
    """The options of a Foundry agent. The two of its own belong to the invocations protocol.

    :param input_key: The key of the request that carries the prompt.
    :param text_key: The key of the reply that holds the answer, if it is not found unaided.
    """

    input_key: Key = "message"
    text_key: Key | None = None


def refuse_invocations_options(agent: str, names: Iterable[str]) -> None:
    """Refuse the options that would have no effect over the Responses protocol."""
    for name in names:
        if name not in AgentOptions.model_fields:
            raise ValueError(
                f"The option {name} belongs to the invocations protocol, and {agent!r} uses Responses. "
                "Leave it out, or end the agent id with /invocations."
            )
