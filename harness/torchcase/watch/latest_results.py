"""The latest result of every case, over all rounds."""

import os
from collections.abc import Callable, Set
from pathlib import Path

from msgspec.structs import replace

from torchcase.watch.dependencies import OWN_TESTS
from torchcase_reports.formats.results import FORMAT, Cell, PlannedCell, Results, is_test_id

_NOT_STARTED = "the run could not start"


class Standing:
    def __init__(self, root: Path) -> None:
        self._root = root
        self.results = Results(FORMAT, ())

    @property
    def could_not_start(self) -> bool:
        return self.results.stopped == _NOT_STARTED

    def readers(self, chosen: Callable[[Cell], object]) -> set[str]:
        return {self._reader_of(cell) for cell in self.results.cells if chosen(cell)}

    def left_over(self) -> set[str]:
        return {self._reader_of(cell) for cell in self.results.not_run}

    def update(self, untouched: Set[str], latest: Results) -> None:
        """Only the `untouched` readers keep their results."""
        earlier = self.results

        def stays(cell: Cell | PlannedCell) -> bool:
            return self._reader_of(cell) in untouched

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

    def withdraw(self, untouched: Set[str]) -> None:
        """After a round that could not start, an earlier pass must not stand."""
        planned = (
            PlannedCell(cell.case, cell.mode, cell.device, cell.label, cell.params)
            for cell in self.results.cells
            if self._reader_of(cell) not in untouched
        )
        not_run = (*self.results.not_run, *planned)
        self.update(
            untouched,
            replace(self.results, cells=(), deselected=(), not_run=not_run, stopped=_NOT_STARTED),
        )

    def _reader_of(self, cell: Cell | PlannedCell) -> str:
        return OWN_TESTS if is_test_id(cell.case) else os.path.normpath(self._root / cell.case)
