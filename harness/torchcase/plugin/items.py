"""Defines pytest's nodes: a collector for each case file or test file, and an item for each of its cells."""

import warnings
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path
from typing import Any

import pytest
from msgspec.structs import replace

from torchcase.case.declaration import Case
from torchcase.interpreters.choice import Interpreter
from torchcase.plan.cell_id import as_keyword, parse_cell
from torchcase.plan.cells import Planned, plan_cells
from torchcase.plugin.cell_runner import CellRunner
from torchcase.plugin.run_config import RunConfig
from torchcase.worker.protocol.interpreter import ListedTest
from torchcase_reports.errors import UserError
from torchcase_reports.formats.params import params_suffix
from torchcase_reports.formats.results import EAGER, Cell, Environment, PlannedCell

RUN_CONFIG = pytest.StashKey[RunConfig]()
RUNNER = pytest.StashKey[CellRunner]()


class CellFailed(Exception):
    """Fails a cell's item. Its message is the whole report, with no traceback."""


class CellItem(pytest.Item):
    """One cell, as a test that pytest selects, schedules and reports."""

    def __init__(self, *, cell: PlannedCell, work: Planned | Cell, **arguments: Any) -> None:
        """Makes the item. `work` is what to run, or the finished result of a cell that cannot run."""
        super().__init__(**arguments)
        self.cell = cell
        self.work = work
        if cell.params:
            self.extra_keyword_matches.add(as_keyword(self.name))
        # Handed to the report, so that a long run does not keep every result twice.
        self.outcome: tuple[Cell, Environment | None] | None = None
        # A plugin such as pytest-rerunfailures may run the item again, which must not wipe this out.
        self._failure: Cell | None = None

    @property
    def is_unreadable(self) -> bool:
        """Says whether it stands for a file that could not be read or collected."""
        return isinstance(self.work, Cell) and self.work.verdict == "error"

    def runtest(self) -> None:
        from torchcase.show.cell_text import explanation, printable

        self.outcome = self._run()
        cell = self.outcome[0]
        if cell.fails_run:
            if cell.output:
                self.add_report_section("call", "output", printable(cell.output))
            raise CellFailed(f"{cell.verdict}: {explanation(cell)}")
        if cell.verdict == "known":
            pytest.xfail(printable(f"known: {cell.findings[0].check}: {cell.findings[0].message}"))
        if cell.verdict == "unsupported":
            pytest.skip(printable(f"unsupported: {cell.reason}"))
        if cell.verdict == "skipped":
            pytest.skip(printable(cell.reason))

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        if isinstance(excinfo.value, CellFailed):
            return str(excinfo.value)
        return super().repr_failure(excinfo, style)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid

    def _run(self) -> tuple[Cell, Environment | None]:
        if isinstance(self.work, Cell):
            return self.work, None
        try:
            cell, environment = self.config.stash[RUNNER].run(self.work, self._failure)
        except (UserError, OSError) as error:
            return replace(self.cell.ended("error", str(error)), broken_environment=True), None
        self._failure = cell if cell.fails_run else None
        return cell, environment


class CaseFile(pytest.File):
    """Collects a case's cells from its header, without importing it."""

    def collect(self) -> Iterator[CellItem]:
        run_config = self.config.stash[RUN_CONFIG]
        try:
            case = run_config.project.read_case(self.path)
        except UserError as error:
            yield from self._unreadable(str(error))
            return
        _add_tags(self, case.header.tags)
        for interpreter, selection in run_config.selections.items():
            for planned in plan_cells(case, selection, interpreter):
                yield _item(self, planned.cell, planned)

    def _unreadable(self, problem: str) -> Iterator[CellItem]:
        """Yields an eager cell that carries the error, as does each cell that was asked for by its id."""
        label = next(iter(self.config.stash[RUN_CONFIG].selections)).label
        cells = [(PlannedCell(self.nodeid, EAGER, "cpu", label), "")]
        for asked in map(parse_cell, self.config.args):
            if asked and Path(asked.case).name == self.path.name:
                cells.append((PlannedCell(self.nodeid, asked.mode, asked.device, label), asked.suffix))
        for cell, suffix in dict.fromkeys(cells):
            yield _item(self, cell, cell.ended("error", problem), suffix=suffix)


class OwnTestsFile(pytest.File):
    """The parent of the cells of one of the project's own test files, which the worker's pytest collects."""

    def collect(self) -> list[pytest.Item]:
        return []

    def items_of(
        self, test: ListedTest, case: Case, interpreter: Interpreter, devices: Sequence[str]
    ) -> Iterator[CellItem]:
        """Yields a test's cells on the `devices`, where pytest has collected it."""
        eager = PlannedCell(case.name, EAGER, "cpu", interpreter.label)
        work: dict[PlannedCell, Planned | Cell]
        if test.error:
            work = {eager: eager.ended("error", f"pytest cannot collect {test.node_id}:\n{test.error}")}
        elif test.skipped:
            work = {eager: eager.ended("skipped", test.skipped)}
        else:
            selection = self.config.stash[RUN_CONFIG].selections[interpreter]
            cells = plan_cells(case, selection, interpreter)
            work = {planned.cell: planned for planned in cells if planned.device in devices}
        function = case.name.partition("::")[2]
        for cell in work:
            item = _item(self, cell, work[cell], prefix=f"{function}::" if function else "")
            _add_tags(item, case.header.tags)
            yield item


def _item(
    parent: pytest.File, cell: PlannedCell, work: Planned | Cell, prefix: str = "", suffix: str = ""
) -> CellItem:
    label = f"[{cell.label}]" if len(parent.config.stash[RUN_CONFIG].selections) > 1 else ""
    name = f"{prefix}{cell.mode}-{cell.device}{params_suffix(cell.params)}{label}{suffix}"
    return CellItem.from_parent(parent, name=name, cell=cell, work=work)


def _add_tags(node: pytest.File | pytest.Item, tags: Iterable[str]) -> None:
    """Makes each tag a registered pytest marker, for -m and --strict-markers."""
    for tag in tags:
        line = f"{tag}: a tag of torchcase cases"
        if line not in node.config.getini("markers"):
            node.config.addinivalue_line("markers", line)
        with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
            node.add_marker(tag)
