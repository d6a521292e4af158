"""The options of a Cortex agent."""

from typing import Literal, NotRequired

from pydantic import Field
from typing_extensions import TypedDict

from airflow_consult.contract.adapter import AgentOptions, Exchange, Key


class ToolChoice(TypedDict):
    """Which of its own tools the agent may, or must, use."""

    type: Literal["auto", "required", "tool", "none"]
    name: NotRequired[list[Key]]


class CortexOptions(AgentOptions):
    """The options of a Cortex agent.

    :param max_table_rows: How many rows of each table enter the answer. ``raw`` keeps the rest.
    :param tool_choice: Sent to Snowflake as it is.
    """

    max_table_rows: int = Field(default=100, ge=0)
    tool_choice: ToolChoice | None = None


CortexCall = Exchange[CortexOptions]
