"""``airflow-consult emulate``: one platform on loopback, until it is interrupted."""

import contextlib
import shlex
import signal

import click

from airflow_consult.devkit.cli._failures import Failure
from airflow_consult.devkit.cli._platforms import emulator_class
from airflow_consult.devkit.emulators import Emulator


def emulate(platform: str, *, conn_id: str, port: int, failure: str | None) -> None:
    emulator = emulator_class(platform)(port)
    if failure:
        emulator.script(emulator.failure(failure))
    with contextlib.ExitStack() as running, contextlib.suppress(KeyboardInterrupt):
        try:
            running.enter_context(emulator)
        except (OSError, RuntimeError) as error:  # gRPC raises the second.
            raise Failure(
                f"Cannot listen on port {port}: {error}. Choose another, or leave --port out."
            ) from None
        click.echo(_instructions(platform, emulator, conn_id))
        while True:
            signal.pause()


def _instructions(platform: str, emulator: Emulator, conn_id: str) -> str:
    """Return a shell script, so that it can be pasted whole or saved and sourced."""
    environment = emulator.environment(conn_id)
    lines = [f"# Emulating {platform} on 127.0.0.1:{emulator.port} until Ctrl-C. In another shell, run:"]
    lines += [f"export {name}={shlex.quote(value)}" for name, value in environment.items()]
    if "SSL_CERT_FILE" in environment:
        lines.append("# That shell then trusts this emulator's certificate, and no other.")
    question = shlex.join(["airflow-consult", "ask", "--conn", conn_id, emulator.agent_id, "Are you there?"])
    return "\n".join([*lines, f"# Then try: {question}"])
