"""The client's side of A2A, in versions 1.0 and 0.3, for any platform that hosts such agents."""

from airflow_consult.contract.adapter.a2a._agent import RemoteAgent
from airflow_consult.contract.adapter.a2a._bindings import Binding, HttpJson, JsonRpc

__all__ = ["Binding", "HttpJson", "JsonRpc", "RemoteAgent"]
