"""Set everything up, then run ruff, mypy, the import rules and the tests. Arguments go to nox."""

import os
import sys

from _bootstrap import ROOT, tools

if __name__ == "__main__":
    nox = tools() / "nox"
    os.chdir(ROOT)
    os.execv(nox, [str(nox), *sys.argv[1:]])
