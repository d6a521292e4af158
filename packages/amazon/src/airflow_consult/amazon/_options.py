"""The options of an AgentCore agent."""

from pydantic import Field

from airflow_consult.contract.adapter import AgentOptions, Key


class AgentCoreOptions(AgentOptions):
    """The options of an AgentCore agent.

    :param text_key: The key of the reply that holds the answer, if it is not found unaided.
    :param input_key: The key of the payload that carries the prompt.
    :param traceId: Sent to AgentCore, as are ``traceParent`` and ``traceState``, to join a trace.
    """

    text_key: Key | None = None
    input_key: Key = "prompt"
    traceId: str | None = Field(default=None, pattern=r"^[ -~]{1,128}$")
    traceParent: str | None = Field(default=None, pattern=r"^[ -~]{1,128}$")
    traceState: str | None = Field(default=None, pattern=r"^[ -~]{1,512}$")
