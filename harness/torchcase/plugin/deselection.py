"""Accounts for every cell that pytest will not run: who took it out, and whether the user asked for that."""

import argparse
import contextlib
import fnmatch
import os
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from torchcase.case.header import case_name
from torchcase.case.project import case_files, is_case_under
from torchcase.plan.cells import Selection, plan_cells
from torchcase.plugin.collection_summary import Roster
from torchcase.plugin.items import CellItem
from torchcase.plugin.run_config import Request
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER, PlannedCell

# The options that select, by their name in pytest's configuration.
_FLAGS = {
    "keyword": "-k",
    "markexpr": "-m",
    "deselect": "--deselect",
    "ignore": "--ignore",
    "ignore_glob": "--ignore-glob",
    "torchcase_mode": "--torchcase-mode",
    "torchcase_device": "--torchcase-device",
}
# These choose by what happened last time, and cannot be asked again.
_BY_HISTORY = {"lf": ("--lf", "--last-failed"), "stepwise": ("--sw", "--stepwise")}

Options = dict[str, list[str]]


class Removals:
    def __init__(self, config: pytest.Config, request: Request) -> None:
        self.items: list[CellItem] = []
        self.files: set[Path] = set()
        self.in_other_shards: set[PlannedCell] = set()
        # What the hooks of conftest.py files have left. --lf chooses after them.
        self.past_the_hooks: set[PlannedCell] = set()
        self._config = config
        self._request = request
        self._arguments = list(map(str, config.invocation_params.args))
        self._all = {name: _as_list(getattr(config.option, name, None)) for name in _FLAGS}
        self._own = {name: [one for one in self._all[name] if self._is_typed(name, one)] for name in _FLAGS}

    def enter_in(self, roster: Roster) -> None:
        """The roster already holds the cells that will run."""
        by_history = {
            name: flags for name, flags in _BY_HISTORY.items() if getattr(self._config.option, name, False)
        }
        typed = [
            name
            for name, flags in by_history.items()
            if any(one.startswith(flags) for one in self._arguments)
        ]
        if "stepwise" in typed:
            return
        staying = {*roster.cells.values(), *self.in_other_shards, *(self.past_the_hooks if typed else ())}
        items = self._kept([item for item in self.items if item.cell not in staying], self._own)
        files = [file for file in self._uncollected() if not self._ignores(file, self._own)]
        removed = [] if "stepwise" in by_history else [item.cell for item in self._kept(items, self._all)]
        removed = [cell for cell in removed if not (by_history and cell in self.past_the_hooks)]
        ignored = [file for file in files if not self._ignores(file, self._all)]
        roster.removed = [*removed, *self._cells_of(ignored)]
        missing = (*(item.cell for item in items), *self._cells_of(files), *self._narrowed_away())
        explained = {*roster.removed, *staying}
        roster.deselected = [cell for cell in dict.fromkeys(missing) if cell not in explained]
        standing = [
            f"{flag} {shlex.quote(value)}"
            for name, flag in _FLAGS.items()
            for value in self._all[name]
            if value not in self._own[name]
        ]
        roster.deselected_by = (
            " ".join([*standing, *(flags[0] for name, flags in by_history.items() if name not in typed)])
            if roster.deselected
            else ""
        )
        roster.removed_by = self._explanation() if roster.removed else ""

    def asked_for(self, items: list[CellItem]) -> list[CellItem]:
        """By this command's own -k, -m and --deselect."""
        return self._kept(items, self._own)

    def _is_typed(self, name: str, value: str) -> bool:
        """Whether it is on this command's own line, and not in `addopts` or set by a conftest.py."""
        flag = _FLAGS[name]
        # A short flag may end a cluster, as in `-vk`.
        spelling = re.escape(flag) if flag.startswith("--") else f"-[a-zA-Z]*{flag[1]}"
        line = "".join(f"\0{argument}" for argument in self._arguments) + "\0"
        return re.search(f"\0{spelling}[=\0]?{re.escape(value)}\0", line) is not None

    def _kept(self, items: list[CellItem], options: Options) -> list[CellItem]:
        kept = [item for item in items if not item.nodeid.startswith(tuple(options["deselect"]))]
        marks: Any = self._config.pluginmanager.get_plugin("mark")
        marks.pytest_collection_modifyitems(kept, _Asking(self._config, options))
        return kept

    def _uncollected(self) -> Iterator[Path]:
        here = self._config.invocation_params.dir
        named = (
            Path(os.path.normpath(here / str(argument).partition("::")[0])) for argument in self._config.args
        )
        wanted = [path for path in named if path.is_dir()]
        for folder in self._request.case_paths:
            for file in case_files([folder]) if any(_overlap(folder, path) for path in wanted) else ():
                is_wanted = any(is_case_under(file, path) for path in wanted)
                if is_wanted and file not in self.files and not _is_foreign(file, folder):
                    yield file

    def _ignores(self, file: Path, options: Options) -> bool:
        here = self._config.invocation_params.dir
        patterns = [os.path.normpath(here / pattern) for pattern in options["ignore_glob"]]
        return any(file.is_relative_to(os.path.normpath(here / path)) for path in options["ignore"]) or any(
            fnmatch.fnmatch(str(path), pattern) for pattern in patterns for path in (file, *file.parents)
        )

    def _cells_of(self, files: Sequence[Path], **selected: tuple[str, ...]) -> Iterator[PlannedCell]:
        project = self._request.project
        for file in dict.fromkeys(files):
            for interpreter, selection in self._request.selections.items():
                try:
                    planned = plan_cells(project.read_case(file), _with(selection, selected), interpreter)
                    yield from (each.cell for each in planned)
                except UserError:
                    yield PlannedCell(case_name(file, project.root), EAGER, "cpu", interpreter.label)

    def _narrowed_away(self) -> Iterator[PlannedCell]:
        """Those that a standing --torchcase-mode or --torchcase-device kept from being planned."""
        modes, devices = self._own["torchcase_mode"], self._own["torchcase_device"]
        if (modes, devices) != (self._all["torchcase_mode"], self._all["torchcase_device"]):
            planned = {item.cell for item in self.items}
            cells = self._cells_of(sorted(self.files), modes=tuple(modes), devices=tuple(devices))
            yield from (cell for cell in cells if cell not in planned)

    def _explanation(self) -> str:
        hooks = self._config.hook
        implementations = (
            *hooks.pytest_collection_modifyitems.get_hookimpls(),
            *hooks.pytest_ignore_collect.get_hookimpls(),
        )
        plugins = [
            each.plugin
            for each in implementations
            if not each.function.__module__.startswith(("_pytest", "torchcase.", "xdist"))
        ]
        plugins += [
            plugin
            for plugin in self._config.pluginmanager.get_plugins()
            if any(
                name in getattr(plugin, "__dict__", ()) for name in ("collect_ignore", "collect_ignore_glob")
            )
        ]
        names = sorted(set(map(self._name_of, plugins)))
        conftests = [name for name in names if name.endswith("conftest.py")]
        suspects = " or ".join(conftests or names) or "a conftest.py or a plugin"
        flag = "-- --noconftest" if self._request.driven else "--noconftest"
        return f"{suspects} removed cells from the run. Make it leave the cases alone, or add `{flag}`"

    def _name_of(self, plugin: Any) -> str:
        with contextlib.suppress(AttributeError, TypeError):
            if Path(plugin.__file__).name == "conftest.py":
                return case_name(Path(plugin.__file__), self._request.project.root)
        return f"the plugin {self._config.pluginmanager.get_name(plugin)}"


class _Asking:
    """pytest's configuration with other -k and -m, to ask what they select without announcing it."""

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config = config
        self.option = argparse.Namespace(**{name: "".join(options[name]) for name in ("keyword", "markexpr")})
        self.hook = argparse.Namespace(pytest_deselected=lambda items: None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._config, name)


def _with(selection: Selection, selected: dict[str, tuple[str, ...]]) -> Selection:
    return replace(selection, modes=selected["modes"], devices=selected["devices"]) if selected else selection


def _as_list(value: str | list[str] | None) -> list[str]:
    return [value] if value and isinstance(value, str) else list(map(str, value or ()))


def _overlap(one: Path, other: Path) -> bool:
    return one.is_relative_to(other) or other.is_relative_to(one)


def _is_foreign(file: Path, folder: Path) -> bool:
    """pytest rightly stays out of a virtual environment and of node_modules."""
    between = (parent for parent in file.parents if parent.is_relative_to(folder))
    return any(parent.name == "node_modules" or (parent / "pyvenv.cfg").exists() for parent in between)
