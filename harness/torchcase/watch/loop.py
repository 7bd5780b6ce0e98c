"""Runs the cases, waits for an edit, and runs those that it affects.

A stale result would be a false green, so a server that may hold an old text is never used again.
"""

import contextlib
import os
import sys
import time
from collections.abc import Callable, Iterator, Set
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

import pytest
import watchfiles

from torchcase.case.own_tests import KNOWN_FILE
from torchcase.plugin.invocation import Invocation
from torchcase.plugin.session import run_session
from torchcase.show.terminal import Terminal
from torchcase.watch.dependencies import OWN_TESTS, Dependencies, Edit
from torchcase.watch.file_changes import ChangeDetector
from torchcase.watch.latest_results import LatestResults
from torchcase.watch.project_files import (
    cases_of,
    conftests_above,
    files_of_tests,
    imported_by_conftests,
    settings_files,
)
from torchcase.watch.pytest_plugin import WatchPlugin
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import FORMAT, Results
from torchcase_reports.render.outputs import write_outputs

# An editor may save in several steps.
_QUIET_MILLISECONDS = 15
# Installed packages send no events, and nor do some mounted folders.
_POLL_MILLISECONDS = 1000
_NO_CELL = pytest.ExitCode.NO_TESTS_COLLECTED
_Found = TypeVar("_Found")


def watch(invocation: Invocation, invoke_again: Callable[[], Invocation], verbose: bool) -> int:
    """Runs rounds until Ctrl-C raises KeyboardInterrupt. Returns only if the first has a usage error.

    `invoke_again` reads the options and the project's settings anew, when the servers start again.
    """
    root = invocation.project.root
    latest, changes, is_first = LatestResults(root), ChangeDetector(), True
    for file in settings_files(root):
        changes.track(file)
    while True:
        with contextlib.closing(_Rounds(invocation, latest, changes, verbose)) as rounds:
            if rounds.run(rounds.all_units) == pytest.ExitCode.USAGE_ERROR and is_first:
                return pytest.ExitCode.USAGE_ERROR
            edit, is_first = rounds.run_until_restart(), False
        while True:
            Terminal(sys.stdout, verbose).changed(_shown(edit.files), "the servers start again")
            try:
                invocation = invoke_again()
                break
            except UserError as error:
                print(f"torchcase: {error}", file=sys.stderr)
            latest.mark_not_started(untouched=set())
            _report(invocation, latest, verbose)
            edit = Edit(_wait_for(changes.take_changes, {str(root)}))


class _Rounds:
    """Runs rounds on one set of fork servers, for as long as these are up to date."""

    def __init__(
        self, invocation: Invocation, latest: LatestResults, changes: ChangeDetector, verbose: bool
    ) -> None:
        self._invocation = invocation
        self._root = invocation.project.root
        self._latest = latest
        self._changes = changes
        self._verbose = verbose
        self._dependencies = Dependencies(self._root, changes)
        self._plugin = WatchPlugin(self._root, self._dependencies.record_job)
        self._cases = cases_of(invocation)
        self._tests = set(files_of_tests(invocation))

    def run_until_restart(self) -> Edit:
        """Runs a round after each edit, and returns the first edit that needs new servers."""
        while True:
            _report(self._invocation, self._latest, self._verbose)
            edit = _wait_for(self._next_edit, self._dependencies.folders)
            if self._needs_restart(edit):
                return edit
            Terminal(sys.stdout, self._verbose).changed(_shown(edit.files))
            self.run(self._invalidate(edit))

    def close(self) -> None:
        self._plugin.close()
        self._forget_conftests()

    @property
    def all_units(self) -> set[str]:
        return {*self._cases, *([OWN_TESTS] if self._invocation.tests else ())}

    def run(self, due: Set[str]) -> int:
        """Runs one round of these units, and returns its exit status."""
        invocation, cases = self._invocation, sorted(due & self._cases.keys())
        self._dependencies.start_round(due)
        self._track_collected_files(due, cases)
        arguments = tuple(argument for case in cases for argument in self._cases[case])
        narrowed = replace(
            invocation,
            cases=invocation.cases if due == self.all_units and cases else arguments,
            tests=invocation.tests if OWN_TESTS in due else (),
            out=None,
        )
        terminal = Terminal(sys.stdout, self._verbose)
        self._plugin.failed = {cell.program for cell in self._latest.results.cells if cell.fails_run}
        status, results = run_session(narrowed, terminal, [self._plugin]) if due else (_NO_CELL, None)
        if results is None and status != _NO_CELL:
            self._latest.mark_not_started(self.all_units - due)
        else:
            self._latest.update(self.all_units - due, results or Results(FORMAT, ()))
        for file in imported_by_conftests(self._root).values():
            self._changes.track(file)
        if self._plugin.was_interrupted:
            _write(invocation, self._latest)
            raise KeyboardInterrupt
        return status

    def _track_collected_files(self, due: Set[str], cases: list[str]) -> None:
        """Records the files that this process reads for a round. The worker lists the rest."""
        for case in cases:
            for file in (case, *conftests_above([case], self._root)):
                self._dependencies.add(case, file)
        if OWN_TESTS in due:
            conftests = conftests_above(self._tests, self._root)
            for file in (*self._tests, *conftests, str(self._root / KNOWN_FILE)):
                self._dependencies.add(OWN_TESTS, file)

    def _next_edit(self) -> Edit | None:
        """Returns what has changed since the last call, if it affects anything."""
        edit = self._dependencies.effect_of(self._changes.take_changes())
        # Even if no case uses the module now, a later one would get the server that preloaded it.
        if edit.reaches_preloaded:
            self._plugin.forget_preloaded()
        cases, tests = cases_of(self._invocation), set(files_of_tests(self._invocation))
        new_cases, new_tests = cases.keys() - self._cases.keys(), tests - self._tests
        self._cases, self._tests = cases, tests
        units = {*edit.units, *new_cases, *([OWN_TESTS] if new_tests else ())}
        if edit.has_new_module and edit.files - new_cases:
            # It may be what `from package import name` missed, which leaves no record.
            units |= self._latest.units_where(lambda cell: cell.verdict == "error")
        if edit.files and self._latest.could_not_start:
            units |= self._latest.units_not_run()
        if edit.files & self._imported_only_by_conftests():
            units |= self.all_units
        if not units and not self._needs_restart(edit):
            return None
        return replace(edit, files={*edit.files, *new_cases, *new_tests}, units=units)

    def _needs_restart(self, edit: Edit) -> bool:
        return edit.reaches_servers or bool(edit.files & settings_files(self._root))

    def _invalidate(self, edit: Edit) -> set[str]:
        """Drops the imported modules that the edit has outdated, and returns the units to run."""
        if edit.units & self._latest.units_where(lambda cell: cell.not_preloaded):
            self._plugin.forget_preloaded()
        has_conftest = any(file.endswith("conftest.py") for file in edit.files)
        if has_conftest or edit.files & self._imported_only_by_conftests():
            self._forget_conftests()
        return {*edit.units, *self._latest.units_not_run()} & self.all_units

    def _forget_conftests(self) -> None:
        """Unloads conftest.py files and their helpers, so that the next round imports them again.

        The library under test stays, since importing it twice could register its operators twice.
        """
        for name, file in imported_by_conftests(self._root).items():
            if file.endswith("conftest.py") or not self._dependencies.has_read(file):
                del sys.modules[name]

    def _imported_only_by_conftests(self) -> set[str]:
        files = imported_by_conftests(self._root).values()
        return {file for file in files if not self._dependencies.has_read(file)}


def _wait_for(look: Callable[[], _Found | None], folders: Set[str]) -> _Found:
    """Calls `look` whenever something in these folders may have changed, until it finds something."""
    return next(filter(None, (look() for _ in _file_events(folders))))


def _file_events(folders: Set[str]) -> Iterator[object]:
    """Yields whenever a file may have changed: at once, after each event, and every second."""
    while True:
        yield None
        # A folder may go at this very moment, as in a checkout.
        with contextlib.suppress(OSError):
            yield from watchfiles.watch(
                *filter(os.path.isdir, folders),
                watch_filter=None,
                recursive=False,
                step=_QUIET_MILLISECONDS,
                rust_timeout=_POLL_MILLISECONDS,
                yield_on_timeout=True,
                ignore_permission_denied=True,
            )
        time.sleep(_POLL_MILLISECONDS / 1000)


def _report(invocation: Invocation, latest: LatestResults, verbose: bool) -> None:
    _write(invocation, latest)
    Terminal(sys.stdout, verbose).watching(latest.results)


def _write(invocation: Invocation, latest: LatestResults) -> None:
    assert invocation.out is not None
    try:
        write_outputs(latest.results, invocation.out, invocation.project.root)
    except UserError as error:
        print(f"torchcase: {error}", file=sys.stderr)


def _shown(files: Set[str]) -> list[str]:
    return sorted(file.removeprefix(f"{Path.cwd()}{os.sep}") for file in files)
