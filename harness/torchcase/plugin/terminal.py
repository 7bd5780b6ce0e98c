"""What `torchcase run` shows: a progress bar, each failure as it happens, and the summary."""

import textwrap
from collections.abc import Iterable
from pathlib import Path
from typing import Any, TextIO

import pytest
from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from torchcase.plugin.recorder import RunLedger
from torchcase.show import summary
from torchcase.show.cell_text import explanation, heading, printable
from torchcase_reports.formats.results import Cell, Results

# In a log, where no bar can be drawn.
_PROGRESS_LINES = 10


class Terminal:
    def __init__(self, stream: TextIO, verbose: bool) -> None:
        self._console = Console(file=stream, highlight=False, soft_wrap=True)
        self._verbose = verbose
        self._progress = Progress(
            *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn()),
            TextColumn("{task.description}", markup=False),
            console=self._console,
            transient=True,
            refresh_per_second=4,
            redirect_stdout=False,
            redirect_stderr=False,
            disable=not self._console.is_terminal,
        )
        self._task = self._progress.add_task("collecting", total=None)
        self._recorder: RunLedger | None = None
        self._shown: set[str] = set()

    @property
    def results(self) -> Results | None:
        return self._recorder.results if self._recorder else None

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        recorder: Any = session.config.pluginmanager.get_plugin("torchcase-recorder")
        self._recorder = recorder
        self._progress.start()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        assert self._recorder is not None
        self._progress.update(self._task, description=printable(nodeid), total=len(self._recorder.planned))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        assert self._recorder is not None
        cell = self._recorder.cell_for(report)
        if cell is None:
            return
        done, total = len(self._recorder.cells), len(self._recorder.planned)
        self._progress.update(self._task, completed=done)
        if cell.fails_run or cell.verdict == "flaky" or (self._verbose and cell.verdict != "unsupported"):
            self.show(cell)
        step = max(20, total // _PROGRESS_LINES)
        if not self._console.is_terminal and done % step == 0 and done < total:
            self._print([(f"{done}/{total} cells", "dim")])

    def pytest_unconfigure(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def show(self, cell: Cell) -> None:
        # One broken file or one missing compiler is the same error in many cells. The grid shows them all.
        if cell.fails_run and cell.reason and cell.reason in self._shown:
            return
        self._shown.add(cell.reason)
        self._print([(cell.verdict.upper(), summary.STYLES[cell.verdict]), (f" {heading(cell)}", "bold")])
        lines = [explanation(cell)] if cell.verdict != "pass" else []
        if self._verbose:
            lines += [
                printable(f"not compared: {entry.check}: {entry.reason}") for entry in cell.not_compared
            ]
            lines += [printable(f"note: {note}") for note in cell.notes]
        if lines:
            self._print([(textwrap.indent("\n".join(lines), "  "), "")])

    def finish(self, out: Path) -> None:
        assert self._recorder is not None and self.results is not None
        for line in summary.grid(self.results):
            self._print(line)
        self._print([])
        self._history(self.results)
        for caveat in summary.caveats(self.results):
            self._print([(caveat, "yellow")])
        self._print(summary.counts(self.results))
        for problem in self._recorder.problems:
            self._print([(printable(f"torchcase: {problem}"), "bold red")])
        if not self._recorder.problems:
            self._print([(f"wrote results.json, comment.md and report.html to {out}", "dim")])

    def _history(self, results: Results) -> None:
        if len(results.environments) > 1:
            from torchcase_reports.render.history_text import history_lines
            from torchcase_reports.triage.history import histories

            if lines := history_lines(histories(results.cells)):
                self._print([(printable("\n".join([*lines, ""])), "")])

    def _print(self, pieces: Iterable[summary.Piece]) -> None:
        self._console.print(Text.assemble(*pieces))
