"""Prints what `torchcase run` shows: a progress bar, each failure as it happens, and the summary."""

import textwrap
from collections.abc import Sequence
from pathlib import Path
from typing import TextIO

from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from torchcase.checks.base.words import listing
from torchcase.show import summary
from torchcase.show.cell_text import STYLES, explanation, heading, printable
from torchcase.show.durations import duration_lines
from torchcase.show.grid import closing_tables
from torchcase.show.tables import console_on
from torchcase_reports.formats.results import NO_SITE, Cell, Results

# How many lines report the progress in a log, where no bar can be drawn.
_PROGRESS_LINES = 10


class Terminal:
    def __init__(self, stream: TextIO, verbose: bool, durations: bool = False) -> None:
        self._console = console_on(stream)
        self._verbose = verbose
        self._durations = durations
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
        self._shown_reasons: set[str] = set()

    def start(self) -> None:
        self._progress.start()

    def stop(self) -> None:
        if self._progress.live.is_started:
            self._progress.stop()

    def cell_started(self, name: str, total: int) -> None:
        self._progress.update(self._task, description=printable(name), total=total)

    def cell_finished(self, cell: Cell, done: int, total: int) -> None:
        self._progress.update(self._task, completed=done)
        is_trouble = cell.fails_run or cell.verdict == "flaky"
        had_work = cell.verdict != "unsupported" and cell.reason != NO_SITE
        if is_trouble or (self._verbose and had_work):
            self._show(cell)
        step = max(20, total // _PROGRESS_LINES)
        is_milestone = done % step == 0 and done < total
        if is_milestone and not self._console.is_terminal:
            self._print(f"{done}/{total} cells", "dim")

    def finish(self, results: Results, problems: Sequence[str], out: Path | None) -> None:
        durations = duration_lines(results.cells) if self._durations else []
        for line in (*closing_tables(results, self._verbose), *durations):
            self._console.print(line)
        self._print("")
        self._by_release(results)
        for caveat in summary.caveats(results):
            self._print(caveat, "yellow")
        self._console.print(Text.assemble(*summary.tally(results), f" in {results.duration:.1f} s"))
        for problem in problems:
            self._print(f"torchcase: {problem}", "bold red")
        if out and not problems:
            self._print(f"wrote results.json, comment.md and report.html to {out}", "dim")

    def changed(self, files: Sequence[str], consequence: str = "") -> None:
        self._print("\n" + "; ".join(filter(None, (f"changed: {listing(files)}", consequence))), "bold")

    def watching(self, latest: Results) -> None:
        """Sums up all rounds of `--watch`, since a round shows only the cells that it ran."""
        failing = dict.fromkeys(cell.program for cell in latest.cells if cell.fails_run)
        not_run = [(f", {len(latest.not_run)} not run", "bold red")] if latest.not_run else []
        names = [(f"; failing: {printable(listing(failing))}", "red")] if failing else []
        self._console.print(Text.assemble("in all: ", *summary.tally(latest), *not_run, *names))
        self._print("watching for edits; Ctrl-C ends", "dim")

    def _show(self, cell: Cell) -> None:
        # One broken file or one missing compiler is the same error in many cells. The grid shows them all.
        is_repeat = cell.reason and cell.reason in self._shown_reasons
        if cell.fails_run and is_repeat:
            return
        self._shown_reasons.add(cell.reason)
        verdict = (cell.verdict.upper(), STYLES[cell.verdict])
        self._console.print(Text.assemble(verdict, (f" {heading(cell)}", "bold")))
        lines = [explanation(cell)] if cell.verdict != "pass" else []
        if self._verbose:
            lines += [f"not compared: {entry.check}: {entry.reason}" for entry in cell.not_compared]
            lines += [f"note: {note}" for note in cell.notes]
            if cell.cache_hits:
                lines.append(f"hits in the graph caches: {cell.cache_hits}")
        if lines:
            self._print(textwrap.indent("\n".join(lines), "  "))

    def _by_release(self, results: Results) -> None:
        if len(results.environments) > 1:
            from torchcase_reports.render import result_text
            from torchcase_reports.render.history_text import history_lines
            from torchcase_reports.triage.changed_results import between_releases
            from torchcase_reports.triage.history import histories

            if lines := history_lines(histories(results.cells)):
                self._print("\n".join([*lines, ""]))
            for result in between_releases(results.cells):
                self._print(f"{result.test}: the result changed {result_text.releases(result)}", "yellow")
                self._print("".join(f"  {result_text.sentence(value)}\n" for value in result.values))

    def _print(self, text: str, style: str = "") -> None:
        self._console.print(Text(printable(text), style))


class ProgressOnly(Terminal):
    """Shows how far another commit's run has come. Its failures are for the comparison to judge."""

    def __init__(self, stream: TextIO, title: str) -> None:
        super().__init__(stream, verbose=False)
        self._title = title

    def cell_started(self, name: str, total: int) -> None:
        super().cell_started(f"{self._title}: {name}", total)

    def finish(self, results: Results, problems: Sequence[str], out: Path | None) -> None:
        self._print(f"{self._title}: {len(results.cells)} cells in {results.duration:.1f} s", "dim")

    def _show(self, cell: Cell) -> None:
        """Shows nothing."""
