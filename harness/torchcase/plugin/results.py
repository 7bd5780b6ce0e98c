"""Gathers every cell's result in the process that the user started, and writes the results."""

import os
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from torchcase.case.header import case_name
from torchcase.case.project import case_files
from torchcase.plugin.collection import Collector, stops_at_first_failure
from torchcase.plugin.run_config import Request
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import (
    EAGER,
    FORMAT,
    NO_SITE,
    SKIPPED,
    Cell,
    Environment,
    PlannedCell,
    Results,
    Shard,
)


class RunLedger:
    def __init__(self, config: pytest.Config, request: Request, collector: Collector) -> None:
        self.planned: dict[PlannedCell, None] = {}
        self.cells: dict[PlannedCell, Cell] = {}
        # Set when the session ends.
        self.results: Results | None = None
        self.problems: list[str] = []
        # What went wrong inside pytest itself, only its own output can explain.
        self.pytest_failed = False
        self._config = config
        self._request = request
        self._roster = collector.roster
        self._environments: dict[str, Environment] = {}
        self._other_tests_ran = False
        self._stopped = ""
        self._started = datetime.now(UTC), time.monotonic()

    def cell_for(self, report: pytest.TestReport) -> Cell | None:
        """The result that this report settled, if any."""
        planned = self._roster.cells.get(report.nodeid)
        settles = hasattr(report, "torchcase") or not report.passed
        will_run_again = str(report.outcome) == "rerun"
        return self.cells.get(planned) if planned and settles and not will_run_again else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["torchcase_durations"] = self._request.durations
        self._roster.listen_to(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if not self._request.driven:
            return None
        from torchcase.plugin.scheduler import CaseScheduler

        return CaseScheduler(config, log, self._roster)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._plan()
        if self.planned and stops_at_first_failure():
            distributor = self._config.pluginmanager.get_plugin("dsession")
            distributor.maxfail = distributor.maxfail or 1  # type: ignore[union-attr]

    def pytest_collection_finish(self) -> None:
        self._plan()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.pytest_failed = True
            self._stopped = f"pytest could not collect {report.nodeid or 'the cases'}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        planned = self._roster.cells.get(report.nodeid)
        if planned is None:
            self._other_tests_ran = True
        elif hasattr(report, "torchcase"):
            cell, environment = msgspec.json.decode(report.torchcase, type=tuple[Cell, Environment | None])
            self.cells[planned] = cell
            if environment and not self._environments.get(environment.label, Environment("", "")).vector_isa:
                self._environments[environment.label] = environment
        elif report.failed or report.skipped:
            # A dead xdist worker, or a hook in the project's conftest.py.
            text = report.longrepr[2] if isinstance(report.longrepr, tuple) else report.longreprtext
            self.cells[planned] = planned.ended("error" if report.failed else "skipped", text)

    def pytest_keyboard_interrupt(self, excinfo: pytest.ExceptionInfo[BaseException]) -> None:
        self._stopped = self._stopped or str(excinfo.value) or "the run was interrupted"

    def pytest_internalerror(self) -> None:
        self.pytest_failed = True
        self._stopped = "pytest met an internal error"

    @pytest.hookimpl(tryfirst=True)
    def pytest_sessionfinish(self, session: pytest.Session) -> None:
        self.planned |= dict.fromkeys(self._roster.removed)
        if self._roster.problem:
            print(f"torchcase: {self._roster.problem}", file=sys.stderr)
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        asked = self.planned or self._roster.deselected or self._request.out or self._request.required.names
        if not asked or self._config.option.collectonly or session.exitstatus == pytest.ExitCode.USAGE_ERROR:
            return
        self._check_requirements()
        self.results = results = self._results()
        if self._roster.removed and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        if session.exitstatus == pytest.ExitCode.OK:
            if any(cell.fails_run for cell in results.cells) or self.problems:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
            elif results.not_run:
                session.exitstatus = pytest.ExitCode.INTERRUPTED
            elif self._looked_at_nothing(results):
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        if self._request.out:
            from torchcase_reports.render.outputs import write_outputs

            try:
                write_outputs(results, self._request.out, self._request.project.root)
            except UserError as error:
                self.problems.append(str(error))
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.results is not None and not self._request.driven:
            from torchcase.show.summary import caveats

            for line in (*caveats(self.results), *self.problems):
                terminalreporter.write_line(f"torchcase: {line}", yellow=True)

    def _looked_at_nothing(self, results: Results) -> bool:
        if results.tests_without_site and self._request.shard:
            # Which tests reach a site is not known when they are split. The report sees all shards.
            return False
        return results.no_test_reached_a_site or (
            not self._other_tests_ran and all(cell.verdict in SKIPPED for cell in results.cells)
        )

    def _plan(self) -> None:
        self.planned |= dict.fromkeys(self._roster.cells.values())
        if self.planned and threading.current_thread() is threading.main_thread():
            previous = signal.signal(signal.SIGTERM, _interrupt)

            def restore() -> None:
                signal.signal(signal.SIGTERM, previous or signal.SIG_DFL)

            self._config.add_cleanup(restore)

    def _check_requirements(self) -> None:
        # One shard may rightly have no cell that needs it.
        if self.planned and not self._request.shard:
            for name in self._request.required.unused_by(self.planned):
                self.problems.append(f"--require {name}: no selected cell uses it. Widen the selection.")

    def _results(self) -> Results:
        request, (started, clock) = self._request, self._started
        cells = [
            self._accounted_for(self.cells[planned]) for planned in self.planned if planned in self.cells
        ]
        without_site = {cell.case for cell in cells if cell.reason == NO_SITE}
        cells = [cell for cell in cells if cell.reason != NO_SITE]
        without_site -= {cell.case for cell in cells}
        not_run = tuple(planned for planned in self.planned if planned not in self.cells)
        files = case_files([*request.case_paths, *request.project.case_paths])
        names = {case_name(file, request.project.root) for file in files} | {
            cell.case for cell in self.planned
        }
        return Results(
            format=FORMAT,
            cells=tuple(sorted(cells, key=lambda cell: cell.case)),
            not_run=not_run,
            stopped=self._stopped
            or self._roster.removed_by
            or next(iter(self.problems), "the run stopped early" if not_run else ""),
            deselected=tuple(self._roster.deselected),
            deselected_by=self._roster.deselected_by,
            environments=tuple(self._environments.values()),
            commit=os.environ.get("TORCHCASE_COMMIT") or self._head(),
            base_commit=os.environ.get("TORCHCASE_BASE_COMMIT", ""),
            job=os.environ.get("TORCHCASE_JOB", ""),
            shard=request.shard and Shard(*request.shard, self._roster.shard_plan),
            flows=request.flow_names,
            cases=tuple(sorted({*names, *self._roster.tests} - without_site)),
            tests_without_site=len(without_site),
            tests_left_out=self._roster.tests_left_out,
            started=started.isoformat(timespec="seconds"),
            duration=round(time.monotonic() - clock, 2),
            torchcase=_version(),
        )

    def _accounted_for(self, cell: Cell) -> Cell:
        """Under xdist, eager may have passed in one worker and failed as the reference in another."""
        eager = self.cells.get(PlannedCell(cell.case, EAGER, cell.device, cell.label, cell.params))
        if cell.no_reference and eager and eager.verdict in ("pass", "flaky"):
            return replace(
                cell, verdict="error", reason="eager passed as a cell but failed as this cell's reference"
            )
        return cell

    def _head(self) -> str:
        try:
            git = ["git", "-C", str(self._request.project.root), "rev-parse", "--verify", "-q", "HEAD"]
            return subprocess.run(git, capture_output=True, text=True, check=False).stdout.strip()
        except OSError:
            return ""


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt("the run was ended by SIGTERM")


def _version() -> str:
    from importlib.metadata import version

    return version("torchcase")
