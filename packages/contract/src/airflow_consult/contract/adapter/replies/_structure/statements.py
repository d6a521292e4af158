"""Putting a failure that an object marks into an error, with the agent's own words and codes."""

from typing import Any

from airflow_consult.contract._errors import ManagedAgentError
from airflow_consult.contract.adapter.replies import _failures as failures
from airflow_consult.contract.adapter.replies._json import Object, objects, string
from airflow_consult.contract.adapter.replies._stepwise import as_json
from airflow_consult.contract.adapter.replies._structure.keys import Layout, layout_of
from airflow_consult.contract.adapter.replies._structure.labels import Kind, label_of, parse_label
from airflow_consult.contract.adapter.replies._structure.signs import shows_run

# Agent Engine may give a gRPC status by its number.
_GRPC_STATUS = {
    4: "DEADLINE_EXCEEDED",
    8: "RESOURCE_EXHAUSTED",
    10: "ABORTED",
    14: "UNAVAILABLE",
}
_SAY_NOTHING = ("error", "failed", "failure", "success")


def flagged_error(key: str, said: Any = None) -> ManagedAgentError:
    """Return the error that the name of a flag stands for, or that of a field which says more."""
    if isinstance(said, str | dict):
        stated = {"error": said, "error_type": key}
        return stated_error(stated, layout_of(stated))
    kind = parse_label(key).kind
    if kind is Kind.BLOCKED:
        return failures.blocked(key)
    return failures.stop_failure(key) or (
        failures.waiting() if kind is Kind.WAITING else failures.reported(None, key)
    )


def stated_error(value: Object, outer: Layout) -> ManagedAgentError:
    """Gather an error's words and codes, which may be a few objects down."""
    codes: list[Any] = []
    said: Any = value
    while isinstance(said, dict):
        layout = layout_of(said)
        codes += [_GRPC_STATUS.get(said[key]) for key in layout.error_name if type(said[key]) is int]
        codes += [said[key] for key in (*layout.error_name, *layout.code, *layout.status)]
        codes += [label_of(said, layout).name]
        if said is not value and layout.text:
            codes += [said.get("name"), *(said[key] for key in layout.error)]
            keys = (*layout.text, *layout.error)
        else:
            keys = (*layout.error, *layout.text, *layout.error_detail, *layout.wrapper, *layout.result)
        said = next(filter(None, (_detail(said[key]) for key in keys)), None)
    failure = failures.reported(said, *(code for code in codes if string(code).lower() not in _SAY_NOTHING))
    if failure.remedy == failures.SEE_LOGS:
        # A validator lists the fields that it missed beside its message.
        details = as_json([value[key] for key in (*outer.error, *outer.error_detail)])
        failure.remedy = failures.protocol_remedy(details, []) or failure.remedy
    return failure


def _detail(said: Any) -> Any:
    if isinstance(said, list) and said and not any(map(shows_run, objects(said))):
        said = said[0]
    return said if isinstance(said, str | dict) else None
