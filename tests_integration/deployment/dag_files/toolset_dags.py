"""Dags in which Apache's AgentOperator uses our toolsets, with a script in place of a model."""

import json

from airflow import DAG
from airflow.providers.common.ai.hooks.pydantic_ai import PydanticAIHook
from airflow.providers.common.ai.operators.agent import AgentOperator
from airflow.providers.sqlite.hooks.sqlite import SqliteHook
from pydantic_ai.messages import ModelResponse, TextPart, ToolCallPart
from pydantic_ai.models.function import FunctionModel

from airflow_consult.a2a import A2AAgentHook
from airflow_consult.amazon import BedrockAgentCoreHook
from airflow_consult.devkit.emulators.agentcore import AgentCoreEmulator
from airflow_consult.toolsets import HookToolset, ManagedAgentToolset

CONSULTATIONS = 16


def use_every_tool_then_report(messages, info):
    if len(messages) > 1:
        return ModelResponse([TextPart(json.dumps([part.content for part in messages[-1].parts]))])
    calls = [ToolCallPart("ask", {"prompt": f"Claim {number}?"}) for number in range(CONSULTATIONS)]
    if any(tool.name == "get_first" for tool in info.function_tools):
        calls.append(ToolCallPart("get_first", {"sql": "select name from tenant"}))
    return ModelResponse(calls)


PydanticAIHook.get_conn = lambda self: FunctionModel(use_every_tool_then_report)

with DAG("fan_out", schedule=None):
    AgentOperator.partial(
        task_id="agent",
        prompt="Review the claims.",
        llm_conn_id="model",
        toolsets=[
            ManagedAgentToolset(A2AAgentHook("{{ params.tenant }}").agent("/"), tool_name="ask"),
            HookToolset(SqliteHook(sqlite_conn_id="{{ params.tenant }}_db"), allowed_methods=["get_first"]),
        ],
    ).expand(params=[{"tenant": "north"}, {"tenant": "south"}, {"tenant": "nobody"}])

with DAG("sandboxes", schedule=None):
    runtime = BedrockAgentCoreHook("agentcore").agent(AgentCoreEmulator.agent_id)
    AgentOperator(
        task_id="agent",
        prompt="Review the claims.",
        llm_conn_id="model",
        toolsets=[ManagedAgentToolset(runtime, tool_name="ask")],
    )
