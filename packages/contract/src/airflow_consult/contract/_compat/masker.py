"""Every Airflow: finds out which values are secret, from the masker's own list where possible."""

import contextlib
import functools
import importlib
import re
import sys
from collections.abc import Callable
from typing import Any

from airflow_consult.contract._compat.secrets import MASK, Secrets

_MASKER_MODULES = (
    "airflow.sdk._shared.secrets_masker",  # From 3.1, in a task.
    "airflow._shared.secrets_masker",  # From 3.1, elsewhere.
    "airflow.sdk.execution_time.secrets_masker",  # 3.0
    "airflow.utils.log.secrets_masker",  # 2.x
)
_REDACT_MODULES = ("airflow.sdk.log", *_MASKER_MODULES[2:])
_LONGEST_UNLISTED_SECRET = 16_000

_registered: set[str] = set()  # Escaped, as the masker's patterns are.


def known_secrets() -> Secrets:
    """Return the secrets registered so far. Ask after a call, since reading a connection adds to them.

    Ask before one too: it raises if nothing can be masked, which must not be found out with a paid answer.
    """
    # Through vars, because Airflow's deprecated modules warn about any attribute that they lack.
    modules = [vars(sys.modules[name]) for name in _MASKER_MODULES if name in sys.modules]
    maskers = [module["_secrets_masker"]() for module in modules if "_secrets_masker" in module]
    lists = [getattr(masker, "patterns", None) for masker in maskers]
    if "airflow.settings" in sys.modules and (not lists or None in lists):
        return _RedactedByAirflow(_unescaped(frozenset(_registered)), _public_redact())
    return _secrets_of(frozenset(_registered).union(*filter(None, lists)))


def register_secret(secret: str) -> None:
    """Mask a credential that Airflow knows only as part of a longer value, or not at all, in its log too."""
    if not secret:
        return
    _registered.add(re.escape(secret))
    if "airflow.settings" in sys.modules and (mask_secret := _public("mask_secret")):
        mask_secret(secret)


def masked(value: Any) -> Any:
    """Return a text or a JSON value without the secrets known so far."""
    return known_secrets().mask_data(value)


def mask_strong_secrets(text: str) -> str:
    """Return ``text`` without the secrets that could not occur by chance. Weak ones are left as they are."""
    return known_secrets().mask_strong(text)


@functools.lru_cache(maxsize=1)
def _secrets_of(patterns: frozenset[str]) -> Secrets:
    return Secrets(_unescaped(patterns))


def _unescaped(patterns: frozenset[str]) -> frozenset[str]:
    return frozenset(re.sub(r"(?s)\\(.)", r"\1", pattern) for pattern in patterns)


class _RedactedByAirflow(Secrets):
    """For an Airflow whose masker has moved. Its secrets are then found only as exact text."""

    def __init__(self, registered: frozenset[str], redact: Callable[[str], str]) -> None:
        super().__init__(registered)
        self._redact, self.margin = redact, max(self.margin, _LONGEST_UNLISTED_SECRET)

    def mask(self, text: str) -> str:
        return self.mask_start(text, len(text))

    def mask_strong(self, text: str) -> str:
        redacted = self._redact(text)
        if redacted != text:
            # The secrets are whatever stands between the pieces that Airflow left.
            hidden = re.fullmatch("(.+?)".join(map(re.escape, redacted.split(MASK))), text, re.DOTALL)
            text = Secrets(frozenset(hidden.groups())).mask_strong(text) if hidden else redacted
        return super().mask_strong(text)

    def mask_start(self, text: str, length: int) -> str:
        window = text[: length + self.margin]
        redacted = self._redact(window)
        return super().mask_start(redacted, max(len(redacted) - len(window[length:]), 0))


def _public(function: str) -> Any:
    for name in _REDACT_MODULES:
        with contextlib.suppress(ImportError, AttributeError):
            return getattr(importlib.import_module(name), function)
    return None


def _public_redact() -> Any:
    if redact := _public("redact"):
        return redact
    raise RuntimeError(
        "Neither Airflow's secrets masker nor its redact was found, so nothing can be shown safely. "
        "Upgrade airflow-consult-contract to a release that supports this Airflow."
    )
