"""Holds the pytest hooks that find cases, and that select and order their cells.

They are active in plain pytest and in each xdist worker.
"""

import fnmatch
import sys
from collections.abc import Generator, Iterable, Sequence
from pathlib import Path

import msgspec
import pytest

from torchcase.case.header import case_name, has_header
from torchcase.case.own_tests import OwnTests
from torchcase.case.project import is_case_name, is_case_under
from torchcase.plan import shards
from torchcase.plan.cells import Planned
from torchcase.plugin.cell_runner import CellRunner
from torchcase.plugin.collection_summary import CollectionSummary
from torchcase.plugin.deselection import DeselectionTracker, holds_installed_packages
from torchcase.plugin.items import RUN_CONFIG, RUNNER, CaseFile, CellItem, OwnTestsFile
from torchcase.plugin.run_config import RunConfig, stops_at_first_failure
from torchcase.worker.protocol.interpreter import ListedTest
from torchcase_reports.errors import UserError


class CollectionPlugin:
    def __init__(self, config: pytest.Config, run_config: RunConfig) -> None:
        self.summary = CollectionSummary()
        self._config = config
        self._run_config = config.stash[RUN_CONFIG] = run_config
        self._runner = config.stash[RUNNER] = CellRunner(config, run_config)
        self._deselection = DeselectionTracker(config, run_config)
        # False after an error or an interrupt in the collection, which the run reports as such.
        self._is_collected = False

    @pytest.hookimpl(tryfirst=True)
    def pytest_ignore_collect(self, collection_path: Path) -> bool | None:
        """Makes pytest enter folders named `build`, `dist` and the like, where they may hold cases."""
        patterns = self._config.getini("norecursedirs")
        is_skipped = any(fnmatch.fnmatch(collection_path.name, pattern) for pattern in patterns)
        if not is_skipped or holds_installed_packages(collection_path):
            return None
        return False if self._is_in_case_folder(collection_path / "x.py") else None

    @pytest.hookimpl(wrapper=True)
    def pytest_collect_file(
        self, file_path: Path, parent: pytest.Collector
    ) -> Generator[None, Sequence[pytest.Collector], Sequence[pytest.Collector]]:
        """Replaces a case's other collectors, or pytest would also import it as a test module."""
        others = yield
        run_config = self._run_config
        is_case = self._is_in_case_folder(file_path) or (is_case_name(file_path) and has_header(file_path))
        if not is_case:
            return [] if run_config.from_cli else others
        is_first = not self._deselection.collected_files
        if is_first and run_config.from_cli and not self._config.option.collectonly:
            # torch is imported while pytest goes on collecting.
            self._runner.prepare(next(iter(run_config.selections)))
        self._deselection.collected_files.add(file_path)
        name = case_name(file_path, run_config.project.root)
        return [CaseFile.from_parent(parent, path=file_path, nodeid=name)]

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection(self) -> None:
        if self._run_config.from_cli and not self._config.option.torchcase_path:
            # There are only tests, which the worker's pytest collects.
            self._config.args[:] = []

    def pytest_itemcollected(self, item: pytest.Item) -> None:
        if isinstance(item, CellItem):
            self._deselection.collected_items.append(item)

    @pytest.hookimpl(wrapper=True)
    def pytest_collection_modifyitems(
        self, session: pytest.Session, items: list[pytest.Item]
    ) -> Generator[None]:
        # A case that cannot be read has no tags, so -m must not be able to hide it.
        unreadable = [item for item in _cell_items(items) if item.is_unreadable]
        yield
        self._is_collected = True
        if self._config.option.markexpr:
            items += [item for item in unreadable if item not in items]
        # These come after the other hooks: the project's conftest.py has had its say on the tests themselves.
        if self._run_config.tests:
            items += self._own_test_items(session, self._run_config.tests)
        cells = [item.cell for item in _cell_items(items)]
        self._deselection.kept_by_hooks = set(cells)
        weights = shards.weigh_cases(cells, self._run_config.durations)
        if self._run_config.shard:
            self._keep_own_shard(items, weights, *self._run_config.shard)
        if self._run_config.from_cli:
            self._sort(items, weights)

    @pytest.hookimpl(tryfirst=True)
    def pytest_collection_finish(self, session: pytest.Session) -> None:
        items = _cell_items(session.items)
        self._runner.select([item.cell for item in items])
        self.summary.cells = {item.nodeid: item.cell for item in items}
        if not session.testsfailed and self._is_collected:
            self._deselection.add_to(self.summary)
        if hasattr(self._config, "workerinput"):
            self.summary.send(self._config.workerinput)
        if items and stops_at_first_failure():
            self._config.option.maxfail = self._config.option.maxfail or 1
        runnable = (item.work for item in items if isinstance(item.work, Planned))
        # Tests, and cases that set variables, get servers of their own.
        ordinary = [planned for planned in runnable if not (planned.case.header.env or planned.case.suite)]
        if ordinary and not self._config.option.collectonly:
            first = ordinary[0].interpreter
            modes = {each.mode for each in ordinary if each.interpreter == first and each.device == "cpu"}
            self._runner.prepare(first, modes)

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

    def _is_in_case_folder(self, file: Path) -> bool:
        return any(is_case_under(file, path) for path in self._run_config.case_paths)

    def _own_test_items(self, session: pytest.Session, tests: OwnTests) -> list[CellItem]:
        """Has the worker's pytest collect the project's own tests, and returns their selected cells."""
        assert tests.suite is not None
        files: dict[str, OwnTestsFile] = {}
        items: list[CellItem] = []
        try:
            for interpreter, selection in self._run_config.selections.items():
                machine, env = self._runner.engine.machine, tests.default_header.env
                # Each test, with the devices on which pytest collects it.
                listed: dict[ListedTest, list[str]] = {}
                for device in selection.devices or (*selection.devices_of_flows, *tests.devices):
                    listing = machine.listing(interpreter, tests.suite, env, device)
                    for test in listing.tests:
                        listed.setdefault(test, []).append(device)
                    self.summary.tests_left_out = listing.left_out
                if why := machine.why_unforkable(interpreter, tests.suite, env):
                    slow = "each cell will import the tests again, which is slow"
                    advice = "Start threads in a fixture, not on import."
                    print(f"torchcase: {slow}: after that, {why}. {advice}", file=sys.stderr)
                for test, devices in listed.items():
                    case, file = tests.case(test.node_id, test.markers), test.node_id.partition("::")[0]
                    if file not in files:
                        files[file] = OwnTestsFile.from_parent(
                            session, path=case.path, nodeid=file, name=file
                        )
                    items += files[file].items_of(test, case, interpreter, devices)
                self.summary.tests += dict.fromkeys(test.node_id for test in listed)
        except (UserError, OSError) as error:
            self.summary.problem = str(error)
            return []
        # A file that cannot be collected may hold the very tests that were asked for.
        unreadable = [item for item in items if item.is_unreadable]
        return list(dict.fromkeys((*unreadable, *self._deselection.selected_by_command_line(items))))

    def _sort(self, items: list[pytest.Item], weights: dict[str, float]) -> None:
        """Sorts by interpreter. Under xdist the longest cases come first, so the workers end together."""
        labels = [interpreter.label for interpreter in self._run_config.selections]
        is_distributed = hasattr(self._config, "workerinput")

        def position(item: pytest.Item) -> tuple[int, float]:
            if not isinstance(item, CellItem):
                return 0, 0
            return labels.index(item.cell.label), -weights[item.cell.program] if is_distributed else 0

        items.sort(key=position)

    def _keep_own_shard(
        self, items: list[pytest.Item], weights: dict[str, float], index: int, total: int
    ) -> None:
        parts = shards.split(weights, total)
        self.summary.shard_plan = shards.digest(parts, (item.cell for item in _cell_items(items)))
        programs = set(parts[index - 1])

        def is_own(item: pytest.Item) -> bool:
            # Ordinary tests are not split: they run in the first shard.
            return item.cell.program in programs if isinstance(item, CellItem) else index == 1

        others = [item for item in items if not is_own(item)]
        self._deselection.in_other_shards = {item.cell for item in _cell_items(others)}
        self._config.hook.pytest_deselected(items=others)
        items[:] = filter(is_own, items)


def _cell_items(items: Iterable[pytest.Item]) -> list[CellItem]:
    return [item for item in items if isinstance(item, CellItem)]
