"""Runs one cell at any commit, and carries its case along to those that lack it."""

import shutil
from collections.abc import Iterator
from pathlib import Path

from torchcase.commits.running import CannotRun, Request, run_checked_out
from torchcase.commits.worktree import Worktree
from torchcase.plan.cells import Planned
from torchcase_reports.formats.results import SKIPPED, Cell


class Checkouts:
    """Runs a cell in one worktree, at one commit after another."""

    def __init__(self, worktree: Worktree, request: Request, planned: Planned) -> None:
        self._worktree = worktree
        self._request = request
        self._planned = planned
        self._file = planned.case.path
        self._carried: list[Path] = []
        # An edit that is not committed is what the user wants to ask about.
        self.always_carries = bool(worktree.users("status", "--porcelain", "--ignored", "--", self._file))

    def run(self, commit: str) -> Cell:
        """Raises CannotRun unless the cell ran there."""
        while self._carried:
            self._carried.pop().unlink(missing_ok=True)
        self._worktree.check_out(commit)
        if self.always_carries or not self._has_the_case():
            self._carry()
        results = run_checked_out(self._worktree, self._request)
        wanted = self._planned.cell
        cell = next(
            (one for one in results.cells if one.mode == wanted.mode), next(iter(results.cells), None)
        )
        if cell is None:
            raise CannotRun("the cell did not run", results.stopped or "the test reaches no site")
        if cell.mode != wanted.mode or cell.verdict == "error" or cell.verdict in SKIPPED:
            raise CannotRun(
                f"the cell is {'an error' if cell.verdict == 'error' else cell.verdict}", cell.reason
            )
        return cell

    def _has_the_case(self) -> bool:
        there = self._worktree.path(self._file)
        # For a test, also its function: the last name in its node id, without its parameters.
        function = self._planned.case.name.partition("::")[2].partition("[")[0].rpartition("::")[2]
        return there.is_file() and (not function or f"def {function}(".encode() in there.read_bytes())

    def _carry(self) -> None:
        for file in (self._file, *self._missing_helpers()):
            copy = self._worktree.path(file)
            copy.parent.mkdir(parents=True, exist_ok=True)
            # A link there may lead back into the user's files.
            copy.unlink(missing_ok=True)
            shutil.copyfile(file, copy)
            self._carried.append(copy)

    def _missing_helpers(self) -> Iterator[Path]:
        """Yields the helper modules beside the case that the commit lacks. Those that it has are its own."""
        for file in self._file.parent.glob("*.py"):
            is_helper = file.name.startswith("_") or file.name == "conftest.py"
            if is_helper and file != self._file and not self._worktree.path(file).exists():
                yield file
