"""Keeps the latest result of every cell over all rounds of `--watch`, since each round runs only some."""

from collections.abc import Callable, Set
from pathlib import Path

from msgspec.structs import replace

from torchcase.case.project import absolute
from torchcase.watch.dependencies import OWN_TESTS
from torchcase_reports.formats.results import FORMAT, Cell, PlannedCell, Results, is_test_id

_NOT_STARTED = "the run could not start"


class LatestResults:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.results = Results(FORMAT, ())

    @property
    def could_not_start(self) -> bool:
        return self.results.stopped == _NOT_STARTED

    def units_where(self, chosen: Callable[[Cell], object]) -> set[str]:
        return {self._unit_of(cell) for cell in self.results.cells if chosen(cell)}

    def units_not_run(self) -> set[str]:
        return {self._unit_of(cell) for cell in self.results.not_run}

    def update(self, untouched: Set[str], latest: Results) -> None:
        """Takes a round's results. Of the earlier ones, only those of the `untouched` units stay."""
        earlier = self.results

        def stays(cell: Cell | PlannedCell) -> bool:
            return self._unit_of(cell) in untouched

        cells = (*filter(stays, earlier.cells), *latest.cells)
        tests = earlier if OWN_TESTS in untouched else latest
        environments = {one.label: one for one in (*earlier.environments, *latest.environments)}
        names = {*latest.cases, *filter(is_test_id, tests.cases), *(cell.case for cell in cells)}
        self.results = replace(
            latest,
            cells=tuple(sorted(cells, key=lambda cell: cell.case)),
            deselected=(*filter(stays, earlier.deselected), *latest.deselected),
            deselected_by=latest.deselected_by or earlier.deselected_by,
            environments=tuple(environments.values()),
            cases=tuple(sorted(names)),
            tests_without_site=tests.tests_without_site,
            tests_left_out=tests.tests_left_out,
        )

    def mark_not_started(self, untouched: Set[str]) -> None:
        """Marks all but the `untouched` units as not run, so that no earlier pass of theirs stands."""
        planned = (
            PlannedCell(cell.case, cell.mode, cell.device, cell.label, cell.params)
            for cell in self.results.cells
            if self._unit_of(cell) not in untouched
        )
        not_run = (*self.results.not_run, *planned)
        self.update(
            untouched,
            replace(self.results, cells=(), deselected=(), not_run=not_run, stopped=_NOT_STARTED),
        )

    def _unit_of(self, cell: Cell | PlannedCell) -> str:
        return OWN_TESTS if is_test_id(cell.case) else str(absolute(self._root / cell.case))
