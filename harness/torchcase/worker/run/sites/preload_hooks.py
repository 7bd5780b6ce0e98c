"""Hooks torch's compile and export functions while a fork server imports a case's `preload` modules.

A module that compiles as it is imported cannot be preloaded, since no cell would see that call.
"""

from __future__ import annotations

import pkgutil
from collections.abc import Callable
from typing import Any

from ... import entry_points, torch_compat
from .patches import Patches
from .registry import calling_user_line


class PreloadHooks:
    """Notices a module that compiles as it is imported, and later forwards calls to the cell's own hooks.

    A module that says `from torch import compile` keeps the function that it found here.
    """

    def __init__(self) -> None:
        # Why the module cannot be preloaded, which `process/preload.py` reports.
        self.problem = ""
        self._patches = Patches()
        self._is_importing = True
        for kind in (*entry_points.COMPILE, *entry_points.EXPORT):
            for path in entry_points.paths(kind, torch_compat.RELEASE):
                self._patches.hook(path, self._hook_for(path))

    def remove(self) -> None:
        self._is_importing = False
        self._patches.remove()

    def _hook_for(self, path: str) -> Callable[..., Any]:
        def forward(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            if not self._is_importing:
                return pkgutil.resolve_name(path)(*args, **kwargs)
            if where := calling_user_line():
                self.problem = f"it compiles or exports when it is imported, at {where}"
            return original(*args, **kwargs)

        return forward
