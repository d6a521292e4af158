"""``emulate`` prints all that ``ask`` needs, on every platform."""

import shlex
import signal
import socket

import pytest


def follow(shell, emulator):
    """Do what the emulator prints: export its variables, and run its question."""
    for line in map(bytes.decode, emulator.stdout):
        if line.startswith("export "):
            name, _, value = shlex.split(line)[1].partition("=")
            shell.environment[name] = value
        elif line.startswith("# Then try: "):
            return shell.run(*shlex.split(line.removeprefix("# Then try: airflow-consult")))
    raise AssertionError(emulator.stderr.read())


@pytest.mark.parametrize(
    ("platform", "needs"),
    [
        ("agentcore", ["airflow_consult.amazon"]),
        ("agent-engine", ["airflow_consult.google"]),
        ("cortex", ["airflow_consult.snowflake", "trustme"]),
        ("foundry", ["airflow_consult.azure", "trustme"]),
        ("A2A", ["airflow_consult.a2a"]),
    ],
)
def test_ask_reaches_the_emulator(shell, platform, needs):
    for module in needs:
        pytest.importorskip(module)
    emulator = shell.start("emulate", platform)

    result = follow(shell, emulator)
    emulator.send_signal(signal.SIGTERM)

    assert (result.returncode, result.stdout) == (0, "You asked: Are you there?\n")
    assert emulator.wait() == 0
    assert not list(shell.folder.glob("airflow-consult-*")), "Keys and certificates are removed."


def test_it_fails_on_request(shell):
    pytest.importorskip("airflow_consult.a2a")

    result = follow(shell, shell.start("emulate", "a2a", "--conn", "down", "--fail", "unavailable"))

    assert (result.returncode, result.stdout) == (5, "")
    assert "503" in result.stderr


def test_a_port_in_use_is_named(shell):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = str(taken.getsockname()[1])
        result = shell.run("emulate", "a2a", "--port", port)

    assert result.returncode == 1
    assert f"Cannot listen on port {port}" in result.stderr
