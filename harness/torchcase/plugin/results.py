"""Holds the pytest hooks that gather every cell's result, set the exit status and write the results.

They are active only in the process that the user started, which under xdist is the controller.
"""

import os
import signal
import subprocess
import sys
import threading
import time
from datetime import UTC, datetime
from importlib import metadata
from typing import Any

import msgspec
import pytest
from msgspec.structs import replace

from torchcase.case.header import case_name
from torchcase.case.project import case_files
from torchcase.plugin.collection_summary import CollectionSummary
from torchcase.plugin.run_config import RunConfig, stops_at_first_failure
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


class ResultsPlugin:
    def __init__(self, config: pytest.Config, run_config: RunConfig, summary: CollectionSummary) -> None:
        self.planned: dict[PlannedCell, None] = {}
        self.cells: dict[PlannedCell, Cell] = {}
        # Set when the session ends.
        self.results: Results | None = None
        self.problems: list[str] = []
        # Whether something went wrong inside pytest itself, which only its own output can explain.
        self.pytest_failed = False
        self._config = config
        self._run_config = run_config
        self._summary = summary
        self._environments: dict[str, Environment] = {}
        self._other_tests_ran = False
        self._stopped = ""
        self._started = datetime.now(UTC), time.monotonic()

    def final_cell(self, report: pytest.TestReport) -> Cell | None:
        """Returns the cell's result if this report is the last word on it."""
        planned = self._summary.cells.get(report.nodeid)
        has_result = hasattr(report, "torchcase") or not report.passed
        will_run_again = str(report.outcome) == "rerun"
        return self.cells.get(planned) if planned and has_result and not will_run_again else None

    @pytest.hookimpl(optionalhook=True)
    def pytest_configure_node(self, node: Any) -> None:
        node.workerinput["torchcase_durations"] = self._run_config.durations
        self._summary.listen_to(node)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_make_scheduler(self, config: pytest.Config, log: Any) -> Any:
        if not self._run_config.from_cli:
            return None
        from torchcase.plugin.scheduler import CaseScheduler

        return CaseScheduler(config, log, self._summary)

    @pytest.hookimpl(optionalhook=True)
    def pytest_xdist_node_collection_finished(self) -> None:
        self._after_collection()
        if self.planned and stops_at_first_failure():
            distributor = self._config.pluginmanager.get_plugin("dsession")
            distributor.maxfail = distributor.maxfail or 1  # type: ignore[union-attr]

    def pytest_collection_finish(self) -> None:
        self._after_collection()

    def pytest_collectreport(self, report: pytest.CollectReport) -> None:
        if report.failed:
            self.pytest_failed = True
            self._stopped = f"pytest could not collect {report.nodeid or 'the cases'}"

    @pytest.hookimpl(tryfirst=True)
    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        planned = self._summary.cells.get(report.nodeid)
        if planned is None:
            self._other_tests_ran = True
        elif hasattr(report, "torchcase"):
            cell, environment = msgspec.json.decode(report.torchcase, type=tuple[Cell, Environment | None])
            self.cells[planned] = cell
            # The vector ISA is known only once Inductor has run.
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
        self.planned |= dict.fromkeys(self._summary.removed)
        if self._summary.problem:
            print(f"torchcase: {self._summary.problem}", file=sys.stderr)
            session.exitstatus = pytest.ExitCode.USAGE_ERROR
        has_cells = self.planned or self._summary.deselected
        wants_results = has_cells or self._run_config.out or self._run_config.required.names
        cannot_run = self._config.option.collectonly or session.exitstatus == pytest.ExitCode.USAGE_ERROR
        if cannot_run or not wants_results:
            return
        self._check_requirements()
        self.results = results = self._results()
        if self._summary.removed and session.exitstatus == pytest.ExitCode.NO_TESTS_COLLECTED:
            session.exitstatus = pytest.ExitCode.INTERRUPTED
        if session.exitstatus == pytest.ExitCode.OK:
            if any(cell.fails_run for cell in results.cells) or self.problems:
                session.exitstatus = pytest.ExitCode.TESTS_FAILED
            elif results.not_run:
                session.exitstatus = pytest.ExitCode.INTERRUPTED
            elif self._checked_nothing(results):
                session.exitstatus = pytest.ExitCode.NO_TESTS_COLLECTED
        if self._run_config.out:
            from torchcase_reports.render.outputs import write_outputs

            try:
                write_outputs(results, self._run_config.out, self._run_config.project.root)
            except UserError as error:
                self.problems.append(str(error))
                session.exitstatus = pytest.ExitCode.USAGE_ERROR

    def pytest_terminal_summary(self, terminalreporter: Any) -> None:
        if self.results is not None and not self._run_config.from_cli:
            from torchcase.show.summary import caveats

            for line in (*caveats(self.results), *self.problems):
                terminalreporter.write_line(f"torchcase: {line}", yellow=True)

    def _checked_nothing(self, results: Results) -> bool:
        if results.tests_without_site and self._run_config.shard:
            # Which tests reach a site is not known when they are split. The report sees all shards.
            return False
        all_skipped = not self._other_tests_ran and all(cell.verdict in SKIPPED for cell in results.cells)
        return all_skipped or results.no_test_reached_a_site

    def _after_collection(self) -> None:
        self.planned |= dict.fromkeys(self._summary.cells.values())
        if self.planned and threading.current_thread() is threading.main_thread():
            # A cancelled CI job still writes the results that it has.
            previous = signal.signal(signal.SIGTERM, _interrupt) or signal.SIG_DFL

            def restore() -> None:
                signal.signal(signal.SIGTERM, previous)

            self._config.add_cleanup(restore)

    def _check_requirements(self) -> None:
        # One shard may rightly have no cell that needs it.
        if self.planned and not self._run_config.shard:
            for name in self._run_config.required.unused_by(self.planned):
                self.problems.append(f"--require {name}: no selected cell uses it. Widen the selection.")

    def _results(self) -> Results:
        run_config, (started, clock) = self._run_config, self._started
        cells = [
            self._checked_against_eager(self.cells[planned])
            for planned in self.planned
            if planned in self.cells
        ]
        without_site = {cell.case for cell in cells if cell.reason == NO_SITE}
        cells = [cell for cell in cells if cell.reason != NO_SITE]
        without_site -= {cell.case for cell in cells}
        not_run = tuple(planned for planned in self.planned if planned not in self.cells)
        files = case_files([*run_config.case_paths, *run_config.project.case_paths])
        names = {case_name(file, run_config.project.root) for file in files}
        names |= {cell.case for cell in self.planned}
        reasons = (self._stopped, self._summary.removed_by, *self.problems)
        return Results(
            format=FORMAT,
            cells=tuple(sorted(cells, key=lambda cell: cell.case)),
            not_run=not_run,
            stopped=next(filter(None, reasons), "the run stopped early" if not_run else ""),
            deselected=tuple(self._summary.deselected),
            deselected_by=self._summary.deselected_by,
            environments=tuple(self._environments.values()),
            commit=os.environ.get("TORCHCASE_COMMIT") or self._git_head(),
            base_commit=os.environ.get("TORCHCASE_BASE_COMMIT", ""),
            job=os.environ.get("TORCHCASE_JOB", ""),
            shard=run_config.shard and Shard(*run_config.shard, self._summary.shard_plan),
            flows=run_config.flow_names,
            cases=tuple(sorted({*names, *self._summary.tests} - without_site)),
            tests_without_site=len(without_site),
            tests_left_out=self._summary.tests_left_out,
            started=started.isoformat(timespec="seconds"),
            duration=round(time.monotonic() - clock, 2),
            torchcase=metadata.version("torchcase"),
        )

    def _checked_against_eager(self, cell: Cell) -> Cell:
        """Makes a cell an error if its reference failed although the eager cell passed.

        That can happen under xdist, where the two may run in different workers.
        """
        eager = self.cells.get(PlannedCell(cell.case, EAGER, cell.device, cell.label, cell.params))
        if cell.no_reference and eager and eager.verdict in ("pass", "flaky"):
            return replace(
                cell, verdict="error", reason="eager passed as a cell but failed as this cell's reference"
            )
        return cell

    def _git_head(self) -> str:
        try:
            git = ["git", "-C", str(self._run_config.project.root), "rev-parse", "--verify", "-q", "HEAD"]
            return subprocess.run(git, capture_output=True, text=True, check=False).stdout.strip()
        except OSError:
            return ""


def _interrupt(number: int, frame: object) -> None:
    raise KeyboardInterrupt("the run was ended by SIGTERM")
