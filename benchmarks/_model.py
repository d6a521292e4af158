"""A pydantic-ai agent whose model is a script, so that only the tools and the framework take time."""

import asyncio
from collections.abc import Mapping, Sequence
from typing import Any

from pydantic_ai import (
    Agent,
    ModelMessage,
    ModelResponse,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UsageLimits,
)
from pydantic_ai.models.function import AgentInfo, FunctionModel
from pydantic_ai.usage import RequestUsage

Step = Sequence[tuple[str, Mapping[str, Any]]]
"""The tools that the model calls at once, each with its arguments."""


async def tool_results(toolsets: Sequence[Any], steps: Sequence[Step]) -> list[str]:
    """Run an agent through ``steps``, and return each result as the text that a model would be sent."""
    results: list[str] = []
    remaining = iter(steps)

    async def model(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        returns = [part for part in messages[-1].parts if isinstance(part, ToolReturnPart)]
        results.extend(part.model_response_str() for part in returns)
        calls = [ToolCallPart(name, dict(arguments)) for name, arguments in next(remaining, ())]
        # Given no usage, FunctionModel would count the words of the whole history at every step.
        return ModelResponse(
            calls or [TextPart("Done.")], usage=RequestUsage(input_tokens=1, output_tokens=1)
        )

    agent = Agent(FunctionModel(model), toolsets=toolsets)
    await agent.run("Begin.", usage_limits=UsageLimits(request_limit=None))
    return results


def run_agent(toolsets: Sequence[Any], steps: Sequence[Step]) -> list[str]:
    return asyncio.run(tool_results(toolsets, steps))
