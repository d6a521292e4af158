"""The type of an argument that must stay below a prefix."""

from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import PurePath
from typing import Any

from airflow_consult.contract._checks import check_text
from airflow_consult.contract.adapter import climbs_out
from airflow_consult.toolsets._hook.contents import texts_in


@dataclass(frozen=True)
class Under:
    """For ``argument_types``: a key, path or URL, or a list of them, that lies below ``prefix``.

    It also names a folder of the worker, or an address, that the tool may use. Under a prefix that starts
    with ``/``, a relative name is given that prefix.

    :param prefix: A template, such as ``"{{ task.op_kwargs.customer }}/"``. It is given a final ``/``.
    """

    prefix: str

    def __post_init__(self) -> None:
        check_text("Under's prefix", self.prefix)
        if not self.prefix.endswith("/"):  # Or "acme" would admit "acme-rival/".
            object.__setattr__(self, "prefix", f"{self.prefix}/")

    def rendered(self, rendered: Mapping[str, object]) -> "Under":
        """Return this with what its template gave, unless an empty value has made it wider."""
        if self.prefix not in rendered:
            return self
        prefix = str(rendered[self.prefix]).strip()
        has_gap = f"/{prefix}".count("//") > f"/{self.prefix}".count("//")
        if has_gap or (climbs_out(prefix) and not climbs_out(self.prefix)):
            raise ValueError(
                f"The template {self.prefix!r} gave {prefix!r}, which is too wide. Check what it reads."
            )
        return Under(prefix)

    def check(self, value: Any) -> Any:
        """Return ``value`` in full, or raise ``ValueError`` if any of it lies elsewhere."""
        is_many = isinstance(value, list | tuple | set | frozenset)
        value = type(value)(map(self._in_full, value)) if is_many else self._in_full(value)
        for item in value if is_many else [value]:
            texts = texts_in(item)
            if not texts or not all(map(self._holds, texts)):
                raise ValueError(f"give a value that starts with {self.prefix!r} and has no '..'")
        return value

    def _in_full(self, item: Any) -> Any:
        if not isinstance(item, str | PurePath) or not self.prefix.startswith("/"):
            return item
        is_relative = not str(item).startswith(("/", "~")) and "://" not in str(item)
        return type(item)(f"{self.prefix}{item}") if is_relative else item

    def _holds(self, text: str) -> bool:
        return text.startswith(self.prefix) and not climbs_out(text.removeprefix(self.prefix))
