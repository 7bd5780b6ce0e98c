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

import pytest
import watchfiles

from torchcase.case.own_tests import KNOWN_FILE
from torchcase.plugin.session import Invocation, drive
from torchcase.show.terminal import Terminal
from torchcase.watch import project_files
from torchcase.watch.dependencies import OWN_TESTS, Edit, Readers
from torchcase.watch.file_changes import Stamps
from torchcase.watch.latest_results import Standing
from torchcase.watch.pytest_plugin import Lender
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import FORMAT, Results
from torchcase_reports.render.outputs import write_outputs

# An editor may save in several steps.
_QUIET_MILLISECONDS = 15
# Installed packages send no events, and nor do some mounted folders.
_POLL_MILLISECONDS = 1000
_NO_CELL = pytest.ExitCode.NO_TESTS_COLLECTED


def watch(invocation: Invocation, invoke_again: Callable[[], Invocation], verbose: bool) -> int:
    """Ends with KeyboardInterrupt, unless the very first round cannot make sense of its options."""
    root = invocation.project.root
    standing, stamps, is_first = Standing(root), Stamps(), True
    for file in project_files.settings_files(root):
        stamps.note(file)
    while True:
        with contextlib.closing(_Servers(invocation, standing, stamps, verbose)) as servers:
            if servers.run(servers.everyone) == pytest.ExitCode.USAGE_ERROR and is_first:
                return pytest.ExitCode.USAGE_ERROR
            edit, is_first = servers.serve(), False
        while True:
            Terminal(sys.stdout, verbose).changed(_shown(edit.files), "the servers start again")
            try:
                invocation = invoke_again()
                break
            except UserError as error:
                print(f"torchcase: {error}", file=sys.stderr)
            standing.withdraw(untouched=set())
            _report(invocation, standing, verbose)
            edit = next(Edit(changed) for _ in _wakings({str(root)}) if (changed := stamps.take_changes()))


class _Servers:
    """The rounds that one set of servers runs."""

    def __init__(self, invocation: Invocation, standing: Standing, stamps: Stamps, verbose: bool) -> None:
        self._invocation = invocation
        self._root = invocation.project.root
        self._standing = standing
        self._stamps = stamps
        self._verbose = verbose
        self._readers = Readers(self._root, stamps)
        self._lender = Lender(self._root, self._readers.take)
        self._cases = project_files.cases_of(invocation)
        self._tests = set(project_files.files_of_tests(invocation))

    def serve(self) -> Edit:
        """Until an edit outdates them."""
        while True:
            _report(self._invocation, self._standing, self._verbose)
            edit = next(edit for _ in _wakings(self._readers.folders) if (edit := self._look()))
            if edit.reaches_servers or edit.files & project_files.settings_files(self._root):
                return edit
            Terminal(sys.stdout, self._verbose).changed(_shown(edit.files))
            self.run(self._make_way_for(edit))

    def close(self) -> None:
        self._lender.close()
        self._forget_conftests()

    @property
    def everyone(self) -> set[str]:
        return {*self._cases, *([OWN_TESTS] if self._invocation.tests else ())}

    def run(self, due: Set[str]) -> int:
        invocation, cases = self._invocation, sorted(due & self._cases.keys())
        self._readers.start_round(due)
        self._note_what_the_host_reads(due, cases)
        targets = tuple(target for case in cases for target in self._cases[case])
        narrowed = replace(
            invocation,
            targets=invocation.targets if due == self.everyone and cases else targets,
            tests=invocation.tests if OWN_TESTS in due else (),
            out=None,
        )
        terminal = Terminal(sys.stdout, self._verbose)
        self._lender.failed = {cell.program for cell in self._standing.results.cells if cell.fails_run}
        status, results = drive(narrowed, terminal, [self._lender]) if due else (_NO_CELL, None)
        if results is None and status != _NO_CELL:
            self._standing.withdraw(self.everyone - due)
        else:
            self._standing.update(self.everyone - due, results or Results(FORMAT, ()))
        for file in project_files.modules_of_the_host(self._root).values():
            self._stamps.note(file)
        if self._lender.was_interrupted:
            _write(invocation, self._standing)
            raise KeyboardInterrupt
        return status

    def _note_what_the_host_reads(self, due: Set[str], cases: list[str]) -> None:
        for case in cases:
            for file in (case, *project_files.conftests_above([case], self._root)):
                self._readers.add(case, file)
        if OWN_TESTS in due:
            conftests = project_files.conftests_above(self._tests, self._root)
            for file in (*self._tests, *conftests, str(self._root / KNOWN_FILE)):
                self._readers.add(OWN_TESTS, file)

    def _look(self) -> Edit | None:
        edit = self._readers.edit(self._stamps.take_changes())
        # Even if no case uses the module now: a later one would get that server.
        if edit.reaches_preloaded:
            self._lender.forget_preloaded()
        cases, tests = (
            project_files.cases_of(self._invocation),
            set(project_files.files_of_tests(self._invocation)),
        )
        new_cases, new_tests = cases.keys() - self._cases.keys(), tests - self._tests
        self._cases, self._tests = cases, tests
        readers = {*edit.readers, *new_cases, *([OWN_TESTS] if new_tests else ())}
        if edit.has_new_module and edit.files - new_cases:
            # It may be what `from package import name` missed, which leaves no record.
            readers |= self._standing.readers(lambda cell: cell.verdict == "error")
        if edit.files and self._standing.could_not_start:
            readers |= self._standing.left_over()
        if edit.files & self._only_the_hosts():
            readers |= self.everyone
        is_news = readers or edit.reaches_servers or edit.files & project_files.settings_files(self._root)
        return (
            replace(edit, files={*edit.files, *new_cases, *new_tests}, readers=readers) if is_news else None
        )

    def _make_way_for(self, edit: Edit) -> set[str]:
        """Returns who is to run."""
        if edit.readers & self._standing.readers(lambda cell: cell.not_preloaded):
            self._lender.forget_preloaded()
        if edit.files & self._only_the_hosts() or any(f.endswith("conftest.py") for f in edit.files):
            self._forget_conftests()
        return {*edit.readers, *self._standing.left_over()} & self.everyone

    def _forget_conftests(self) -> None:
        """The library under test stays, since importing it twice could register its operators twice."""
        for name, file in project_files.modules_of_the_host(self._root).items():
            if file.endswith("conftest.py") or not self._readers.has_read(file):
                del sys.modules[name]

    def _only_the_hosts(self) -> set[str]:
        """The files that a conftest.py has imported and no case has."""
        files = project_files.modules_of_the_host(self._root).values()
        return {file for file in files if not self._readers.has_read(file)}


def _wakings(folders: Set[str]) -> Iterator[object]:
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


def _report(invocation: Invocation, standing: Standing, verbose: bool) -> None:
    _write(invocation, standing)
    Terminal(sys.stdout, verbose).watching(standing.results)


def _write(invocation: Invocation, standing: Standing) -> None:
    assert invocation.out is not None
    try:
        write_outputs(standing.results, invocation.out, invocation.project.root)
    except UserError as error:
        print(f"torchcase: {error}", file=sys.stderr)


def _shown(files: Set[str]) -> list[str]:
    return sorted(file.removeprefix(f"{Path.cwd()}{os.sep}") for file in files)
