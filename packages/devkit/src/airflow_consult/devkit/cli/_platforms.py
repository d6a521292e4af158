"""Finds hooks and emulators by the entry points of installed packages. Imports only the one in use."""

from typing import TYPE_CHECKING, Any

from airflow_consult.devkit.cli._failures import ExitCode, Failure, not_installed

if TYPE_CHECKING:
    from importlib.metadata import EntryPoint

_HOOKS = "airflow_consult.hooks"
_EMULATORS = "airflow_consult.emulators"

# These two tables only word the advice on what to install. A platform works without a row in them.
_PLATFORM_AND_PACKAGE_BY_CONN_TYPE = {
    "aws": ("agentcore", "amazon"),
    "azure": ("foundry", "azure"),
    "azure_ai_agents": ("foundry", "azure"),
    "google_cloud_platform": ("agent-engine", "google"),
    "http": ("a2a", "a2a"),
    "https": ("a2a", "a2a"),
    "snowflake": ("cortex", "snowflake"),
}
_DEVKIT_EXTRA_BY_PLATFORM = {"agent-engine": "google", "cortex": "cortex", "foundry": "foundry"}


def hook_class(conn_id: str, conn_type: str | None) -> Any:
    """Return the class of the hook that takes connections of this type."""
    wanted = _normalized(conn_type or "")
    installed = _entry_points(_HOOKS)
    if claims := [entry for entry in installed if _normalized(entry.name) == wanted]:
        entry = _only(claims, f"the connection type {wanted!r}")
        try:
            hook = entry.load()
        except Exception as error:
            raise _unloadable(f"The hook {entry.value}", entry, error) from error
        if not callable(getattr(hook, "agent", None)):
            raise _unloadable(f"The hook {entry.value}", entry, TypeError("it has no agent method"))
        return hook
    if wanted in _PLATFORM_AND_PACKAGE_BY_CONN_TYPE:
        platform, package = _PLATFORM_AND_PACKAGE_BY_CONN_TYPE[wanted]
        raise not_installed(f"The {platform} connection {conn_id!r}", f"airflow-consult-{package}", package)
    known = sorted({*_PLATFORM_AND_PACKAGE_BY_CONN_TYPE, *(_normalized(entry.name) for entry in installed)})
    raise Failure(
        f"The connection {conn_id!r} has the type {conn_type!r}, which reaches no agent platform. "
        f"Use one of these types: {', '.join(known)}.",
        ExitCode.USAGE,
    )


def emulated_platforms() -> list[str]:
    """Return the name of every platform that has an emulator."""
    return sorted({entry.name.lower() for entry in _entry_points(_EMULATORS)})


def emulator_class(platform: str) -> Any:
    """Return the class of the emulator for one of :func:`emulated_platforms`."""
    claims = [entry for entry in _entry_points(_EMULATORS) if entry.name.lower() == platform]
    entry = _only(claims, f"the emulator {platform!r}")
    try:
        return entry.load()
    except Exception as error:
        if isinstance(error, ModuleNotFoundError) and (extra := _DEVKIT_EXTRA_BY_PLATFORM.get(platform)):
            what = f"the devkit's {extra} extra ({error})"
            raise not_installed(f"The {platform} emulator", what, f"devkit[{extra}]") from error
        raise _unloadable(f"The {platform} emulator", entry, error) from error


def _unloadable(what: str, entry: "EntryPoint", error: Exception) -> Failure:
    return Failure(
        f"{what} cannot be loaded: {type(error).__name__}: {error}. "
        f"Check how {_package_of(entry)} is installed."
    )


def _entry_points(group: str) -> "list[EntryPoint]":
    from importlib.metadata import entry_points  # Imported here to keep --help quick.

    return list(entry_points(group=group))


def _only(claims: "list[EntryPoint]", what: str) -> "EntryPoint":
    # One package may give the same class under two spellings of a name.
    if len({entry.value for entry in claims}) > 1:
        packages = " and ".join(sorted(map(_package_of, claims)))
        raise Failure(f"More than one package claims {what}: {packages}. Uninstall all but one.")
    return claims[0]


def _package_of(entry: "EntryPoint") -> str:
    return entry.dist.name if entry.dist else entry.module


def _normalized(conn_type: str) -> str:
    # A connection's URI spells an underscore in its type as a hyphen.
    return conn_type.strip().lower().replace("-", "_")
