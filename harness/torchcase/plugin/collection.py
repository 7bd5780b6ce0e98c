"""Finds cases, selects their cells and runs them. Active in plain pytest and in each xdist worker."""

import fnmatch
import os
import sys
import warnings
from collections.abc import Generator, Sequence
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import msgspec
import pytest

from torchcase.case.header import case_name, has_header
from torchcase.case.project import is_case_name, is_case_under
from torchcase.interpreters.choice import Interpreter
from torchcase.modes.mode import Mode
from torchcase.plan import shards
from torchcase.plan.cells import Planned
from torchcase.plugin.collection_summary import Roster
from torchcase.plugin.deselection import Removals
from torchcase.plugin.items import CaseFile, CellItem, Unrunnable
from torchcase.plugin.run_config import Request
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import EAGER, Cell, Environment, PlannedCell

if TYPE_CHECKING:
    from torchcase.execute.machine import Machine
    from torchcase.judge.engine import Engine

# One that outlasts the session.
LENT_MACHINE: "pytest.StashKey[Machine]" = pytest.StashKey()


class Collector:
    def __init__(self, config: pytest.Config, request: Request) -> None:
        self.request = request
        self.roster = Roster()
        self._config = config
        self._removals = Removals(config, request)
        self._tags: set[str] = set()
        # False after an error or an interrupt in the collection, which the run reports as such.
        self._is_collected = False
        self._selected: set[PlannedCell] = set()

    @cached_property
    def _engine(self) -> "Engine":
        from torchcase.execute.machine import Machine
        from torchcase.judge.engine import Engine

        worker = getattr(self._config, "workerinput", {}).get("workerid", "").removeprefix("gw")
        index = int(worker) if worker.isdigit() else None
        request = self.request
        machine = self._config.stash.get(LENT_MACHINE, None)
        if machine is None:
            machine = Machine(request.project.root, self._config.getini("pythonpath"), request.fresh, index)
            self._config.add_cleanup(machine.close)
        return Engine(machine, request.required, request.retries)

    def register_tag(self, tag: str) -> None:
        if tag not in self._tags:
            self._tags.add(tag)
            self._config.addinivalue_line("markers", f"{tag}: a tag of torchcase cases")

    def run(self, item: CellItem) -> tuple[Cell, Environment | None]:
        planned, work = item.cell, item.work
        if isinstance(work, Unrunnable):
            return planned.ended(work.verdict, work.reason), None
        eager = msgspec.structs.replace(planned, mode=EAGER)
        try:
            # The project's `filterwarnings` is for its own code, and none of that runs in this process.
            with warnings.catch_warnings(action="ignore"):
                cell = self._engine.run(work, eager_is_selected=eager in self._selected, earlier=item.failure)
            item.failure = cell if cell.fails_run else None
            return cell, self._engine.machine.environment(work.interpreter)
        except (UserError, OSError) as error:
            return msgspec.structs.replace(planned.ended("error", str(error)), broken_environment=True), None

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """pytest passes over folders named `build`, `dist` and the like, which would hide their cases."""
        name = collection_path.name
        passed_over = any(fnmatch.fnmatch(name, pattern) for pattern in self._config.getini("norecursedirs"))
        if passed_over and name != "node_modules" and not (collection_path / "pyvenv.cfg").exists():
            inside = any(is_case_under(collection_path / "x.py", path) for path in self.request.case_paths)
            return False if inside else None
        return None

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, Sequence[pytest.Collector], Sequence[pytest.Collector]]:
        """Replaces the other collectors, or pytest would also import the case as a test module."""
        others = yield
        by_place = any(is_case_under(file_path, path) for path in self.request.case_paths)
        if not (by_place or (is_case_name(file_path) and has_header(file_path))):
            return [] if self.request.driven else others
        name = case_name(file_path, self.request.project.root)
        self._removals.files.add(file_path)
        self._start_early()
        return [CaseFile.from_parent(parent, path=file_path, nodeid=name, collector=self)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        if self.request.driven and not self._config.option.torchcase_path:
            # There are only tests, which the worker's pytest collects.
            self._config.args[:] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, CellItem):
            self._removals.items.append(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        # A case that cannot be read has no tags, so -m must not be able to hide it.
        unreadable = [
            item for item in items if isinstance(item, CellItem) and isinstance(item.work, Unrunnable)
        ]
        yield
        self._is_collected = True
        if self._config.option.markexpr:
            items += [item for item in unreadable if item not in items]
        # Only now: the project's conftest.py has had its say on the tests themselves.
        items += self._suite_items(session)
        cells = [item for item in items if isinstance(item, CellItem)]
        self._removals.past_the_hooks = {item.cell for item in cells}
        weights = shards.weigh_cases((item.cell for item in cells), self.request.durations)
        if self.request.shard:
            self._keep_own_shard(items, weights)
        if self.request.driven:
            self._sort(items, weights)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        cells = [item for item in session.items if isinstance(item, CellItem)]
        self._selected = {item.cell for item in cells}
        self.roster.cells = {item.nodeid: item.cell for item in cells}
        if not session.testsfailed and self._is_collected:
            self._removals.enter_in(self.roster)
        if hasattr(self._config, "workerinput"):
            self.roster.send(self._config.workerinput)
        if cells and stops_at_first_failure():
            self._config.option.maxfail = self._config.option.maxfail or 1
        work = [
            item.work
            for item in cells
            if isinstance(item.work, Planned) and not (item.work.case.header.env or item.work.case.suite)
        ]
        if work and not self._config.option.collectonly:
            first = work[0].interpreter
            modes = {each.mode for each in work if each.interpreter == first and each.device == "cpu"}
            self._prepare(first, modes)

    @pytest.hookimpl(wrapper=True)
    def pytest_runtest_makereport(
        self, item: pytest.Item
    ) -> Generator[None, pytest.TestReport, pytest.TestReport]:
        report = yield
        if isinstance(item, CellItem) and item.outcome:
            # Text, so that xdist carries it from a worker with no disk in common.
            report.torchcase = msgspec.json.encode(item.outcome).decode()  # type: ignore[attr-defined]
            item.outcome = None
            if report.skipped and isinstance(report.longrepr, tuple):
                report.longrepr = (str(item.path), 1, report.longrepr[2])
        return report

    def _suite_items(self, session: pytest.Session) -> list[CellItem]:
        tests = self.request.tests
        if tests is None or tests.suite is None:
            return []
        from torchcase.plugin.suite_items import SuiteItems

        maker, items = SuiteItems(session, self, tests), []
        try:
            for interpreter in self.request.selections:
                machine, env = self._engine.machine, tests.headers[""].env
                listing = machine.listing(interpreter, tests.suite, env)
                if why := machine.why_unforkable(interpreter, tests.suite, env):
                    slow = "each cell will import the tests again, which is slow"
                    advice = "Start threads in a fixture, not on import."
                    print(f"torchcase: {slow}: after that, {why}. {advice}", file=sys.stderr)
                items += [item for listed in listing.tests for item in maker.of(listed, interpreter)]
                self.roster.tests += [listed.node_id for listed in listing.tests]
                self.roster.tests_left_out = listing.left_out
        except (UserError, OSError) as error:
            self.roster.problem = str(error)
            return []
        # A file that cannot be collected may hold the very tests that were asked for.
        broken = [
            item for item in items if isinstance(item.work, Unrunnable) and item.work.verdict == "error"
        ]
        return list(dict.fromkeys((*broken, *self._removals.asked_for(items))))

    def _start_early(self) -> None:
        """torch is imported while pytest goes on collecting."""
        if "_engine" not in vars(self) and self.request.driven and not self._config.option.collectonly:
            self._prepare(next(iter(self.request.selections)), set())

    def _prepare(self, interpreter: Interpreter, modes: set[Mode]) -> None:
        try:
            self._engine.machine.prepare(interpreter, modes)
        except (UserError, OSError):
            return  # The first cell meets the same problem, and reports it.

    def _sort(self, items: list[pytest.Item], weights: dict[str, float]) -> None:
        """By interpreter. Under xdist the longest cases come first, so that the workers end together."""
        labels = [interpreter.label for interpreter in self.request.selections]
        is_distributed = hasattr(self._config, "workerinput")

        def position(item: pytest.Item) -> tuple[int, float]:
            if not isinstance(item, CellItem):
                return 0, 0
            return labels.index(item.cell.label), -weights[item.cell.program] if is_distributed else 0

        items.sort(key=position)

    def _keep_own_shard(self, items: list[pytest.Item], weights: dict[str, float]) -> None:
        assert self.request.shard is not None
        index, total = self.request.shard
        parts = shards.split(weights, total)
        self.roster.shard_plan = shards.digest(
            parts, (item.cell for item in items if isinstance(item, CellItem))
        )
        own = set(parts[index - 1])
        # Ordinary tests are not split: they run in the first shard.
        mine = [item.cell.program in own if isinstance(item, CellItem) else index == 1 for item in items]
        others = [item for item, keep in zip(items, mine, strict=True) if not keep]
        self._removals.in_other_shards = {item.cell for item in others if isinstance(item, CellItem)}
        self._config.hook.pytest_deselected(items=others)
        items[:] = [item for item, keep in zip(items, mine, strict=True) if keep]


def stops_at_first_failure() -> bool:
    return os.environ.get("CONTINUE_THROUGH_ERROR", "").strip().lower() in ("0", "false")
