"""Installs database servers from conda-forge, beside a session's virtual environment."""

import os
import shutil
from pathlib import Path

from nox import Session


def install_servers(session: Session, *names: str) -> Path:
    """Put the servers' programs on the session's path, and return the folder that they were installed in."""
    conda = next(filter(None, map(shutil.which, ("micromamba", "mamba", "conda"))), None)
    if conda is None:
        session.error("The servers come from conda-forge. Install micromamba, mamba or conda.")
    prefix = session.env_dir.resolve() / "servers"
    if not prefix.exists():
        options = "--yes", "--quiet", f"--prefix={prefix}", "--override-channels", "--channel=conda-forge"
        session.run_install(conda, "create", *options, *names, external=True)
    session.env["PATH"] = os.pathsep.join([str(prefix / "bin"), os.environ["PATH"]])
    return prefix


def build_mysqlclient(session: Session, prefix: Path) -> None:
    """Compile it against the client library in ``prefix``, as it has no wheel for Linux."""
    library = prefix / "lib" / "mariadb"
    flags = {
        "MYSQLCLIENT_CFLAGS": f"-I{prefix}/include/mariadb",
        "MYSQLCLIENT_LDFLAGS": f"-L{library} -lmariadb -Wl,-rpath,{library}",
    }
    session.install("--no-cache", "mysqlclient", env=flags)  # A cached build may point at another folder.
