"""pydantic-ai's wrappers that hold a function, with a ``repr`` that is the same in every process.

A mapped task stores the ``repr`` of its toolsets, so a function's address would make a Dag version per parse.
"""

from typing import Any

from pydantic_ai import toolsets

from airflow_consult.toolsets._fingerprint import without_addresses


class _StableRepr:
    def __repr__(self) -> str:
        return without_addresses(super().__repr__())


class ApprovalRequiredToolset(_StableRepr, toolsets.ApprovalRequiredToolset[Any]):
    pass


class FilteredToolset(_StableRepr, toolsets.FilteredToolset[Any]):
    pass


class PreparedToolset(_StableRepr, toolsets.PreparedToolset[Any]):
    pass
