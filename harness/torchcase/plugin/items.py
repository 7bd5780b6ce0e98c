"""A case file as a pytest collector, and each of its cells as an item."""

import warnings
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import pytest

from torchcase.case.header import case_name
from torchcase.plan.cell_id import as_keyword, parse_cell
from torchcase.plan.cells import Planned, plan_cells
from torchcase_reports.errors import UserError
from torchcase_reports.formats.params import params_suffix
from torchcase_reports.formats.results import EAGER, Cell, Environment, PlannedCell, Verdict

if TYPE_CHECKING:
    from torchcase.plugin.collection import Collector


class CellFailed(Exception):
    pass


@dataclass(frozen=True)
class Unrunnable:
    """Why a file has no cells to run."""

    reason: str
    verdict: Verdict = "error"


def item_name(cell: PlannedCell, collector: "Collector") -> str:
    suffix = f"[{cell.label}]" if len(collector.request.selections) > 1 else ""
    return f"{cell.mode}-{cell.device}{params_suffix(cell.params)}{suffix}"


class CaseFile(pytest.File):
    def __init__(self, *, collector: "Collector", **arguments: Any) -> None:
        super().__init__(**arguments)
        self._collector = collector

    def collect(self) -> Iterator[pytest.Item]:
        request = self._collector.request
        try:
            case = request.project.read_case(self.path)
        except UserError as error:
            yield from self._unreadable(str(error))
            return
        for tag in case.header.tags:
            self._collector.register_tag(tag)
            with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
                self.add_marker(tag)
        for interpreter, selection in request.selections.items():
            for planned in plan_cells(case, selection, interpreter):
                yield self._item(planned.cell, planned)

    def _unreadable(self, problem: str) -> Iterator[pytest.Item]:
        """One cell carries the error, and so does any that was asked for by its id."""
        request = self._collector.request
        name, label = case_name(self.path, request.project.root), next(iter(request.selections)).label
        eager = PlannedCell(name, EAGER, "cpu", label)
        cells = {item_name(eager, self._collector): eager}
        for argument in self.config.args:
            asked = parse_cell(argument)
            if asked and Path(asked.case).name == self.path.name:
                cell = PlannedCell(name, asked.mode, asked.device, label)
                cells[item_name(cell, self._collector) + asked.suffix] = cell
        for item, cell in cells.items():
            yield self._item(cell, Unrunnable(problem), item)

    def _item(self, cell: PlannedCell, work: Planned | Unrunnable, name: str = "") -> "CellItem":
        name = name or item_name(cell, self._collector)
        return CellItem.from_parent(self, name=name, collector=self._collector, cell=cell, work=work)


class CellItem(pytest.Item):
    def __init__(
        self, *, collector: "Collector", cell: PlannedCell, work: Planned | Unrunnable, **arguments: Any
    ) -> None:
        super().__init__(**arguments)
        self._collector = collector
        self.cell = cell
        self.work = work
        if cell.params:
            self.extra_keyword_matches.add(as_keyword(self.name))
        # Handed to the report, so that a long run does not keep every result twice.
        self.outcome: tuple[Cell, Environment | None] | None = None
        # A plugin such as pytest-rerunfailures may run it again, which must not wipe this out.
        self.failure: Cell | None = None

    def runtest(self) -> None:
        from torchcase.show.cell_text import explanation, printable

        self.outcome = self._collector.run(self)
        cell = self.outcome[0]
        if cell.fails_run:
            if cell.output:
                self.add_report_section("call", "output", printable(cell.output))
            raise CellFailed(f"{cell.verdict}: {explanation(cell)}")
        if cell.verdict == "known":
            pytest.xfail(printable(f"known: {cell.findings[0].check}: {cell.findings[0].message}"))
        if cell.verdict in ("skipped", "unsupported"):
            pytest.skip(
                printable(f"unsupported: {cell.reason}" if cell.verdict == "unsupported" else cell.reason)
            )

    def repr_failure(self, excinfo: pytest.ExceptionInfo[BaseException], style: Any = None) -> Any:
        return (
            str(excinfo.value)
            if isinstance(excinfo.value, CellFailed)
            else super().repr_failure(excinfo, style)
        )

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid
