"""The cells of a project's own tests, as pytest items. The worker's pytest has collected the tests."""

import warnings
from collections.abc import Iterator
from typing import TYPE_CHECKING

import pytest

from torchcase.case.declaration import Case
from torchcase.case.own_tests import OwnTests
from torchcase.interpreters.choice import Interpreter
from torchcase.plan.cells import Planned, plan_cells
from torchcase.plugin.items import CellItem, Unrunnable, item_name
from torchcase.worker.protocol.interpreter import ListedTest
from torchcase_reports.formats.results import EAGER, PlannedCell

if TYPE_CHECKING:
    from torchcase.plugin.collection import Collector


class SuiteFile(pytest.File):
    def collect(self) -> list[pytest.Item]:
        return []


class SuiteItems:
    def __init__(self, session: pytest.Session, collector: "Collector", tests: OwnTests) -> None:
        self._session = session
        self._collector = collector
        self._tests = tests
        self._files: dict[str, SuiteFile] = {}

    def of(self, listed: ListedTest, interpreter: Interpreter) -> Iterator[CellItem]:
        case = self._tests.case(listed.node_id, listed.markers)
        if listed.error or listed.skipped:
            problem = f"pytest cannot collect {listed.node_id}:\n{listed.error}"
            work = Unrunnable(problem) if listed.error else Unrunnable(listed.skipped, "skipped")
            yield self._item(case, PlannedCell(case.name, EAGER, "cpu", interpreter.label), work)
            return
        for planned in plan_cells(case, self._collector.request.selections[interpreter], interpreter):
            yield self._item(case, planned.cell, planned)

    def _item(self, case: Case, cell: PlannedCell, work: Planned | Unrunnable) -> CellItem:
        file, _, test = case.name.partition("::")
        if file not in self._files:
            self._files[file] = SuiteFile.from_parent(self._session, path=case.path, nodeid=file, name=file)
        name = "::".join(filter(None, (test, item_name(cell, self._collector))))
        item = CellItem.from_parent(
            self._files[file], name=name, collector=self._collector, cell=cell, work=work
        )
        for tag in case.header.tags:
            self._collector.register_tag(tag)
            with warnings.catch_warnings(action="ignore", category=pytest.PytestUnknownMarkWarning):
                item.add_marker(tag)
        return item
