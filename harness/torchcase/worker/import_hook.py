"""Changes a module when the program imports it. A sooner import would miss a case's variables."""

from __future__ import annotations

import importlib.machinery
import sys
from collections.abc import Callable
from typing import Any


def when_imported(name: str, change: Callable[[Any], None]) -> None:
    if name in sys.modules:
        change(sys.modules[name])
    else:
        sys.meta_path.insert(0, _Finder(name, change))


class _Finder:
    def __init__(self, name: str, change: Callable[[Any], None]) -> None:
        self._name = name
        self._change = change

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        spec: Any = importlib.machinery.PathFinder.find_spec(name, path) if name == self._name else None
        if spec is not None:
            execute = spec.loader.exec_module

            def execute_and_change(module: Any) -> None:
                execute(module)
                self._change(module)

            spec.loader.exec_module = execute_and_change
        return spec
