"""One contract for consulting cloud-hosted agents, with deadlines and failover."""

from airflow_consult.contract._client import ManagedAgentClient
from airflow_consult.contract._errors import (
    ManagedAgentError,
    ManagedAgentInvocationError,
    ManagedAgentRejected,
    ManagedAgentTimeout,
    ManagedAgentTransientError,
    bucket_of,
)
from airflow_consult.contract._group.client import FailoverManagedAgentClient
from airflow_consult.contract._hook import BackgroundRunsMixin, BaseManagedAgentHook, BoundManagedAgent
from airflow_consult.contract._values import (
    ManagedAgentCapabilities,
    ManagedAgentFailure,
    ManagedAgentProgress,
    ManagedAgentRef,
    ManagedAgentRequest,
    ManagedAgentResponse,
    ManagedAgentRun,
    ManagedAgentUsage,
)

__all__ = [
    "BackgroundRunsMixin",
    "BaseManagedAgentHook",
    "BoundManagedAgent",
    "FailoverManagedAgentClient",
    "ManagedAgentCapabilities",
    "ManagedAgentClient",
    "ManagedAgentError",
    "ManagedAgentFailure",
    "ManagedAgentInvocationError",
    "ManagedAgentProgress",
    "ManagedAgentRef",
    "ManagedAgentRejected",
    "ManagedAgentRequest",
    "ManagedAgentResponse",
    "ManagedAgentRun",
    "ManagedAgentTimeout",
    "ManagedAgentTransientError",
    "ManagedAgentUsage",
    "bucket_of",
]
