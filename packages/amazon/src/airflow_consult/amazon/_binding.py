"""What an agent is bound with: its ARN, and its options."""

import re
from dataclasses import dataclass
from typing import Self

from pydantic import Field

from airflow_consult.contract.adapter import AgentOptions, Key

# AWS ends a name with ten characters of its own, but examples and emulators often leave them out.
_ARN = re.compile(
    r"(?P<resource>arn:aws(?:-[a-z]+)*:bedrock-agentcore:(?P<region>[a-z]+(?:-[a-z]+)+-[0-9]+):[0-9]{12}:"
    r"(?P<kind>runtime|harness)/[A-Za-z][A-Za-z0-9_-]*)"
    r"(?:/(?P=kind)-endpoint/(?P<endpoint>[A-Za-z][A-Za-z0-9_]{0,47}))?"
)


@dataclass(frozen=True)
class AgentArn:
    """A runtime or a harness, and the endpoint that picks its version."""

    resource: str
    region: str
    kind: str
    endpoint: str | None

    @classmethod
    def parse(cls, text: str) -> Self:
        match = _ARN.fullmatch(text.strip())
        if match is None:
            raise ValueError(
                f"{text!r} is not the ARN of an AgentCore agent. Use "
                "arn:aws:bedrock-agentcore:REGION:ACCOUNT:runtime/NAME, optionally followed by "
                "/runtime-endpoint/ENDPOINT, or the same with harness for runtime."
            )
        return cls(**match.groupdict())

    @property
    def qualifier(self) -> dict[str, str]:
        """The SDK argument that selects the endpoint, if the ARN names one."""
        return {"qualifier": self.endpoint} if self.endpoint else {}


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
