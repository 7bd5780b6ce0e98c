"""Runs a callback on a module as soon as the program has imported it.

The worker cannot simply import the module first: torch reads environment variables on import, and a case may
yet set them.
"""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Callable
from typing import Any

Change = Callable[[Any], object]


def when_imported(name: str, change: Change) -> None:
    """Calls `change` with the module: now if it is loaded, and otherwise once it is."""
    if name in sys.modules:
        change(sys.modules[name])
    else:
        on_later_imports(name.__eq__, change)


def on_later_imports(is_wanted: Callable[[str], bool], change: Change) -> None:
    _FINDER.changes.append((is_wanted, change))
    if _FINDER not in sys.meta_path:
        sys.meta_path.insert(0, _FINDER)


class _Finder:
    """An entry of `sys.meta_path` that runs the callbacks after a wanted module's own code."""

    def __init__(self) -> None:
        self.changes: list[tuple[Callable[[str], bool], Change]] = []

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        changes = [change for is_wanted, change in self.changes if is_wanted(name)]
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if changes else None
        if spec is None or spec.loader is None:
            return None
        execute = spec.loader.exec_module

        def execute_and_change(module: Any) -> None:
            execute(module)
            for change in changes:
                change(module)

        spec.loader.exec_module = execute_and_change
        return spec


_FINDER = _Finder()
