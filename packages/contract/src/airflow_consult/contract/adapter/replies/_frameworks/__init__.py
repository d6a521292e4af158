"""One module for each framework's replies. A module placed here is found without being listed."""

from importlib import import_module
from pkgutil import iter_modules
from typing import Any, Protocol, cast

from airflow_consult.contract.adapter.replies._answer import Answer


class Framework(Protocol):
    """What each module defines. A reply that is one value is a stream of one frame."""

    def recognises(self, frame: Any) -> bool:
        """Tell whether only this framework would send ``frame``, which is an object or an array."""

    def read(self, frames: list[Any]) -> Answer:
        """Return the answer in ``frames``, of which at least one was recognised, or raise."""


_FRAMEWORKS = [cast(Framework, import_module(f"{__name__}.{each.name}")) for each in iter_modules(__path__)]


def framework_of(frames: list[Any]) -> Framework | None:
    """Return the framework of the first frame that has one."""
    for frame in frames:
        if isinstance(frame, dict | list):
            for framework in _FRAMEWORKS:
                if framework.recognises(frame):
                    return framework
    return None
