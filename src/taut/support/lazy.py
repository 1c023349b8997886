"""Package exports that load on first use, so that a program pays only for what it calls."""

import ast
import sys
from collections.abc import Callable
from importlib import import_module
from typing import Any


def lazy_exports(package: str, file: str) -> tuple[Callable[[str], Any], Callable[[], list[str]], list[str]]:
    """Return `__getattr__`, `__dir__` and `__all__` for the names imported under `if TYPE_CHECKING`.

    Reading that block keeps one list of names for type checkers and for run time.
    """
    with open(file, encoding="utf-8") as source:
        statements = ast.parse(source.read()).body
    homes = {
        alias.name: line.module
        for block in statements
        if isinstance(block, ast.If)
        for line in block.body
        if isinstance(line, ast.ImportFrom) and line.module
        for alias in line.names
    }

    def find(name: str) -> Any:
        if name not in homes:
            raise AttributeError(f"module {package!r} has no attribute {name!r}")
        home = homes[name]
        found = import_module(f"{home}.{name}") if home == package else getattr(import_module(home), name)
        setattr(sys.modules[package], name, found)
        return found

    return find, lambda: sorted(homes), sorted(homes)
