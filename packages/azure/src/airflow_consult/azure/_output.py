"""What Foundry adds to reading a response of the Responses protocol."""

from typing import Any

from airflow_consult.azure._failures import failure_of
from airflow_consult.contract import ManagedAgentInvocationError
from airflow_consult.contract.adapter.replies import Answer, dig, read_openai_response


def is_running(response: Any) -> bool:
    return dig(response, "status") in ("queued", "in_progress")


def read_response(response: Any) -> Answer:
    """Return the answer of a response that is over, or raise the error that it amounts to."""
    match response:
        case {"error": error} if error:
            raise failure_of(error)
        case {"status": status} if is_running(response):
            raise ManagedAgentInvocationError(
                f"The response is {status}, not completed.", remedy="Look in the agent's own logs."
            )
        case {"status": str()}:
            return read_openai_response(response)
    raise ManagedAgentInvocationError(
        "The reply is not a response of the Responses protocol.",
        remedy="Check the project endpoint, and the protocol that the agent speaks.",
    )
