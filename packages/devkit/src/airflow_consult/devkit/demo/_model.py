"""A stand-in for a language model. It learns about claims and policies only from its tools."""

import re
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from pydantic_ai.models import Model

_CLAIM = re.compile(r"Policy (?P<policy>\S+): \$(?P<amount>[\d,]+) claimed for (?P<cause>.+)\.")
_TERMS = re.compile(r"covers (?P<causes>.+) up to \$(?P<limit>[\d,]+), less a \$(?P<deductible>[\d,]+) ")


def scripted_model() -> "Model":
    """Return a model that reads the claim, asks about its policy, and works out the payout."""
    from pydantic_ai.messages import ModelMessage, ModelResponse, ToolCallPart, ToolReturnPart, UserPromptPart
    from pydantic_ai.models.function import AgentInfo, FunctionModel

    def respond(messages: list[ModelMessage], info: AgentInfo) -> ModelResponse:
        parts = [part for message in messages for part in message.parts]
        prompt = next(str(part.content) for part in parts if isinstance(part, UserPromptPart))
        results = {part.tool_name: str(part.content) for part in parts if isinstance(part, ToolReturnPart)}
        return ModelResponse([ToolCallPart(*_next_call(prompt, results, info.output_tools[0].name))])

    return FunctionModel(respond, model_name="scripted")


def _next_call(prompt: str, results: dict[str, str], decide: str) -> tuple[str, dict[str, Any]]:
    if "read_key" not in results:
        return "read_key", {"key": prompt.split()[-1]}
    [claim] = _CLAIM.finditer(results["read_key"])
    if "ask_policy_agent" not in results:
        return "ask_policy_agent", {"prompt": f"Does policy {claim['policy']} cover {claim['cause']}?"}
    return decide, _decision(claim["cause"], _dollars(claim["amount"]), results["ask_policy_agent"])


def _decision(cause: str, amount: int, answer: str) -> dict[str, Any]:
    terms = _TERMS.search(answer)
    if terms is None:
        return {"verdict": "refer", "payout": 0, "reason": "The policy's terms are unknown."}
    if cause not in terms["causes"]:
        return {"verdict": "deny", "payout": 0, "reason": f"The policy does not cover {cause}."}
    limit, deductible = _dollars(terms["limit"]), _dollars(terms["deductible"])
    covered = f"${amount:,} claimed" if amount <= limit else f"The ${limit:,} limit"
    return {
        "verdict": "approve",
        "payout": max(min(amount, limit) - deductible, 0),
        "reason": f"{covered}, less the ${deductible:,} deductible.",
    }


def _dollars(digits: str) -> int:
    return int(digits.replace(",", ""))
