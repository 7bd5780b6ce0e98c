"""Accounts for each cell that pytest will not run, so that a run cannot be green because cells went missing.

Cells that the user's own command line leaves out need no mention. Those that the project's options leave out,
as in `addopts`, are reported as deselected. Those that a conftest.py or a plugin takes out are removed, which
fails the run.
"""

import argparse
import contextlib
import fnmatch
import re
import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import pytest

from torchcase.case.header import case_name
from torchcase.case.project import absolute, case_files, file_of, is_case_under
from torchcase.plan.cells import plan_cells
from torchcase.plugin.collection_summary import CollectionSummary
from torchcase.plugin.items import CellItem
from torchcase.plugin.run_config import RunConfig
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


class DeselectionTracker:
    """Compares what was collected with what will run, and works out why each other cell will not."""

    def __init__(self, config: pytest.Config, run_config: RunConfig) -> None:
        self.collected_items: list[CellItem] = []
        self.collected_files: set[Path] = set()
        self.in_other_shards: set[PlannedCell] = set()
        # What the hooks of conftest.py files have kept. --lf chooses after them.
        self.kept_by_hooks: set[PlannedCell] = set()
        self._config = config
        self._run_config = run_config
        self._arguments = list(map(str, config.invocation_params.args))
        # The selecting options from any source, and those of them that the user typed.
        self._all = {name: _as_list(getattr(config.option, name, None)) for name in _FLAGS}
        self._typed = {name: [one for one in self._all[name] if self._is_typed(name, one)] for name in _FLAGS}

    def add_to(self, summary: CollectionSummary) -> None:
        """Adds the removed and the deselected cells to a summary that holds those that will run."""
        by_history = [name for name in _BY_HISTORY if getattr(self._config.option, name, False)]
        typed_history = [
            name for name in by_history if any(one.startswith(_BY_HISTORY[name]) for one in self._arguments)
        ]
        if "stepwise" in typed_history:
            return
        accounted = {*summary.cells.values(), *self.in_other_shards}
        if typed_history:
            accounted |= self.kept_by_hooks
        # The user's command line asks for these, and yet they will not run.
        items = self._kept([item for item in self.collected_items if item.cell not in accounted], self._typed)
        files = [file for file in self._uncollected() if not self._ignores(file, self._typed)]

        # Those that the project's options do not explain either were removed.
        removed = [] if "stepwise" in by_history else [item.cell for item in self._kept(items, self._all)]
        if by_history:
            removed = [cell for cell in removed if cell not in self.kept_by_hooks]
        summary.removed = [*removed, *self._cells_of([f for f in files if not self._ignores(f, self._all)])]
        if summary.removed:
            summary.removed_by = self._blame_for_removal()

        accounted.update(summary.removed)
        missing = (*(item.cell for item in items), *self._cells_of(files), *self._never_planned())
        summary.deselected = [cell for cell in dict.fromkeys(missing) if cell not in accounted]
        if summary.deselected:
            options = [
                f"{flag} {shlex.quote(value)}"
                for name, flag in _FLAGS.items()
                for value in self._all[name]
                if value not in self._typed[name]
            ]
            options += [_BY_HISTORY[name][0] for name in by_history if name not in typed_history]
            summary.deselected_by = " ".join(options)

    def selected_by_command_line(self, items: list[CellItem]) -> list[CellItem]:
        """Returns the items that this command's own -k, -m and --deselect keep."""
        return self._kept(items, self._typed)

    def _is_typed(self, name: str, value: str) -> bool:
        """Says whether an option is on the command line, and not in `addopts` or set by a conftest.py."""
        flag = _FLAGS[name]
        # A short flag may end a cluster, as in `-vk`.
        spelling = re.escape(flag) if flag.startswith("--") else f"-[a-zA-Z]*{flag[1]}"
        line = "".join(f"\0{argument}" for argument in self._arguments) + "\0"
        return re.search(f"\0{spelling}[=\0]?{re.escape(value)}\0", line) is not None

    def _kept(self, items: list[CellItem], options: Options) -> list[CellItem]:
        kept = [item for item in items if not item.nodeid.startswith(tuple(options["deselect"]))]
        marks: Any = self._config.pluginmanager.get_plugin("mark")
        marks.pytest_collection_modifyitems(kept, _ConfigWithOptions(self._config, options))
        return kept

    def _uncollected(self) -> Iterator[Path]:
        here = self._config.invocation_params.dir
        named = (absolute(here / file_of(str(argument))) for argument in self._config.args)
        wanted = [path for path in named if path.is_dir()]
        for folder in self._run_config.case_paths:
            if not any(folder.is_relative_to(path) or path.is_relative_to(folder) for path in wanted):
                continue
            for file in case_files([folder]):
                is_missing = file not in self.collected_files and any(is_case_under(file, p) for p in wanted)
                between = (parent for parent in file.parents if parent.is_relative_to(folder))
                if is_missing and not any(map(holds_installed_packages, between)):
                    yield file

    def _ignores(self, file: Path, options: Options) -> bool:
        here = self._config.invocation_params.dir
        if any(file.is_relative_to(absolute(here / path)) for path in options["ignore"]):
            return True
        patterns = [str(absolute(here / pattern)) for pattern in options["ignore_glob"]]
        return any(fnmatch.fnmatch(str(path), one) for one in patterns for path in (file, *file.parents))

    def _cells_of(self, files: Sequence[Path], **overrides: Any) -> Iterator[PlannedCell]:
        project = self._run_config.project
        for file in dict.fromkeys(files):
            for interpreter, selection in self._run_config.selections.items():
                try:
                    planned = plan_cells(
                        project.read_case(file), replace(selection, **overrides), interpreter
                    )
                    yield from (each.cell for each in planned)
                except UserError:
                    yield PlannedCell(case_name(file, project.root), EAGER, "cpu", interpreter.label)

    def _never_planned(self) -> Iterator[PlannedCell]:
        """Yields the cells that the project's own --torchcase-mode or --torchcase-device left out."""
        modes, devices = self._typed["torchcase_mode"], self._typed["torchcase_device"]
        if (modes, devices) != (self._all["torchcase_mode"], self._all["torchcase_device"]):
            planned = {item.cell for item in self.collected_items}
            cells = self._cells_of(sorted(self.collected_files), modes=tuple(modes), devices=tuple(devices))
            yield from (cell for cell in cells if cell not in planned)

    def _blame_for_removal(self) -> str:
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
            if {"collect_ignore", "collect_ignore_glob"} & set(getattr(plugin, "__dict__", ()))
        ]
        names = sorted(set(map(self._name_of, plugins)))
        conftests = [name for name in names if name.endswith("conftest.py")]
        suspects = " or ".join(conftests or names) or "a conftest.py or a plugin"
        flag = "-- --noconftest" if self._run_config.from_cli else "--noconftest"
        return f"{suspects} removed cells from the run. Make it leave the cases alone, or add `{flag}`"

    def _name_of(self, plugin: Any) -> str:
        with contextlib.suppress(AttributeError, TypeError):
            if Path(plugin.__file__).name == "conftest.py":
                return case_name(Path(plugin.__file__), self._run_config.project.root)
        return f"the plugin {self._config.pluginmanager.get_name(plugin)}"


class _ConfigWithOptions:
    """Stands in for pytest's configuration, to find out quietly what another -k and -m would select."""

    def __init__(self, config: pytest.Config, options: Options) -> None:
        self._config = config
        self.option = argparse.Namespace(**{name: "".join(options[name]) for name in ("keyword", "markexpr")})
        self.hook = argparse.Namespace(pytest_deselected=lambda items: None)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._config, name)


def _as_list(value: str | list[str] | None) -> list[str]:
    return [value] if value and isinstance(value, str) else list(map(str, value or ()))


def holds_installed_packages(folder: Path) -> bool:
    """Says whether it is a virtual environment or node_modules, which pytest rightly stays out of."""
    return folder.name == "node_modules" or (folder / "pyvenv.cfg").exists()
