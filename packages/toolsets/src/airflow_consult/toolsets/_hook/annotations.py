"""Evaluates annotations one at a time, including names that are imported only for type checkers."""

import ast
import builtins
import contextlib
import functools
import inspect
import re
import sys
import textwrap
from typing import Any

_TYPE_CHECKING_BLOCK = re.compile(r"^if (?:\w+\.)?TYPE_CHECKING:.*\n((?:[ \t#].*\n|\n)+)", re.MULTILINE)


def evaluated(annotation: str, namespace: dict[str, Any]) -> Any:
    """Return the type that ``annotation`` names in a module. What cannot be resolved is ``Any``."""
    try:
        return eval(annotation, namespace, _Names(namespace))
    except Exception:
        return Any


class _Names(dict[str, Any]):
    def __init__(self, namespace: dict[str, Any]) -> None:
        self._namespace = namespace

    def __missing__(self, name: str) -> Any:
        for known in (self._namespace, vars(builtins)):
            if name in known:
                return known[name]
        # Only the one import that is needed is run, as each may load a whole SDK.
        if statement := _type_checking_names(self._namespace.get("__name__", "")).get(name):
            with contextlib.suppress(Exception):
                exec(statement, self._namespace, self)
        return self.get(name, Any)


@functools.cache
def _type_checking_names(module: str) -> dict[str, str]:
    """Map each name that the module defines under ``TYPE_CHECKING`` to a statement that defines it alone."""
    try:
        blocks = _TYPE_CHECKING_BLOCK.findall(inspect.getsource(sys.modules[module]))
        statements = [node for block in blocks for node in ast.parse(textwrap.dedent(block)).body]
    except (KeyError, OSError, TypeError, SyntaxError):
        return {}
    names = {}
    for node in statements:
        if isinstance(node, ast.Import | ast.ImportFrom):
            for alias in list(node.names):
                node.names = [alias]
                names[alias.asname or alias.name.partition(".")[0]] = ast.unparse(node)
        elif isinstance(node, ast.Assign | ast.AnnAssign) and node.value:
            target = ast.unparse(node.targets[0] if isinstance(node, ast.Assign) else node.target)
            names[target] = f"{target} = {ast.unparse(node.value)}"
    return names
