"""Makes a worker import the project's code from another commit's worktree, and checks that it did.

An editable install, `PYTHONPATH` or a conftest.py may each lead back to the user's working tree. A baseline
that imported from there would agree with every change.
"""

from __future__ import annotations

import importlib.machinery
import json
import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

# Holds the fields of a `Redirection` as JSON.
VARIABLE = "TORCHCASE_OTHER_COMMIT"
_OWN_PACKAGE = __name__.partition(".")[0]


@dataclass(frozen=True)
class Redirection:
    """An entry of `sys.meta_path` that takes from the worktree what would come from the working tree."""

    working_tree: str
    worktree: str
    # The project's own top-level packages, which must not come from site-packages either.
    packages: list[str]
    # A file that gets a line for each module that came from the wrong place.
    strays: str

    def redirected(self, path: str) -> str | None:
        """Returns the same place in the worktree, if the path is part of the working tree's own code."""
        real = Path(path).resolve()
        if not real.is_relative_to(self.working_tree) or real.is_relative_to(self.worktree):
            return None
        inside = real.relative_to(self.working_tree)
        prefixes = (Path(prefix).resolve() for prefix in (sys.prefix, sys.base_prefix))
        environments = [one for one in prefixes if Path(self.working_tree) in one.parents]
        is_installed = "site-packages" in inside.parts or any(map(real.is_relative_to, environments))
        return None if is_installed else str(self.worktree / inside)

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name.startswith(_OWN_PACKAGE):
            return None
        later = sys.meta_path[sys.meta_path.index(self) + 1 :]
        specs = (finder.find_spec(name, path, target) for finder in later if hasattr(finder, "find_spec"))
        spec = next(filter(None, specs), None)
        if not (spec and spec.origin and spec.has_location and (moved := self.redirected(spec.origin))):
            return spec
        folder = Path(moved).parents[1 if spec.submodule_search_locations else 0]
        if found := importlib.machinery.PathFinder.find_spec(name, [str(folder)]):
            return found
        raise ModuleNotFoundError(f"No module named {name!r} in this commit", name=name)


def install() -> None:
    if text := os.environ.get(VARIABLE):
        redirection = Redirection(**json.loads(text))
        sys.path[:] = [redirection.redirected(entry) or entry for entry in sys.path]
        sys.meta_path.insert(0, redirection)


def report_strays() -> None:
    """Notes each of the project's modules that this process has imported from anywhere but the worktree."""
    if not (text := os.environ.get(VARIABLE)):
        return
    redirection, lines = Redirection(**json.loads(text)), []
    for name, module in list(sys.modules.items()):
        # Not by `getattr`, which a lazy module would answer by importing.
        file = vars(module).get("__file__") if hasattr(module, "__dict__") else None
        if not isinstance(file, str) or name.startswith((_OWN_PACKAGE, "__")):
            continue
        is_elsewhere = name in redirection.packages and not Path(file).resolve().is_relative_to(
            redirection.worktree
        )
        if is_elsewhere or (_may_be_in(file, redirection.working_tree) and redirection.redirected(file)):
            lines.append(f"{name} from {file}\n")
    if lines:
        with Path(redirection.strays).open("a", errors="replace") as strays:
            strays.writelines(lines)


def _may_be_in(file: str, folder: str) -> bool:
    """Spares the thousands of installed modules a look at the disk."""
    return "site-packages" not in file or "site-packages" in folder
