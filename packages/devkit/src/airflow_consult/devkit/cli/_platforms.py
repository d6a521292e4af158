"""The five platforms, as the commands know them."""

from dataclasses import dataclass
from importlib import import_module
from typing import Any

from airflow_consult.devkit.cli._failures import ExitCode, Failure, not_installed, require


@dataclass(frozen=True)
class Platform:
    """A platform's hook and emulator, by name, so that only the one in use is imported.

    :param package: The vendor package that holds the hook.
    :param extra: The devkit's extra that the emulator needs.
    """

    name: str
    conn_types: tuple[str, ...]
    package: str
    hook: str
    emulator: str
    extra: str | None = None

    def new_hook(self, conn_id: str) -> Any:
        require(f"The {self.name} connection {conn_id!r}", self.package)
        return getattr(import_module(f"airflow_consult.{self.package}"), self.hook)(conn_id)

    def emulator_class(self) -> Any:
        try:
            module = import_module(f"airflow_consult.devkit.emulators.{self.name.replace('-', '_')}")
        except ModuleNotFoundError as error:
            what = f"the devkit's {self.extra} extra ({error})"
            raise not_installed(f"The {self.name} emulator", what, f"devkit[{self.extra}]") from error
        return getattr(module, self.emulator)


PLATFORMS = {
    platform.name: platform
    for platform in (
        Platform("agentcore", ("aws",), "amazon", "BedrockAgentCoreHook", "AgentCoreEmulator"),
        Platform(
            "agent-engine",
            ("google_cloud_platform",),
            "google",
            "AgentEngineHook",
            "AgentEngineEmulator",
            "google",
        ),
        Platform("cortex", ("snowflake",), "snowflake", "CortexAgentHook", "CortexEmulator", "cortex"),
        Platform(
            "foundry", ("azure_ai_agents", "azure"), "azure", "FoundryAgentHook", "FoundryEmulator", "foundry"
        ),
        Platform("a2a", ("http", "https"), "a2a", "A2AAgentHook", "A2AEmulator"),
    )
}


def platform_of(conn_id: str, conn_type: str | None) -> Platform:
    """Return the platform that a connection of this type reaches."""
    by_type = {each: platform for platform in PLATFORMS.values() for each in platform.conn_types}
    if platform := by_type.get((conn_type or "").strip().lower().replace("-", "_")):
        return platform
    raise Failure(
        f"The connection {conn_id!r} has the type {conn_type!r}, which reaches no agent platform. "
        f"Use one of these types: {', '.join(by_type)}.",
        ExitCode.USAGE,
    )
