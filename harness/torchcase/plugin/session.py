"""Runs one pytest session for `torchcase run`, with torchcase's terminal output in the place of pytest's."""

import contextlib
import io
import sys
import textwrap
from collections.abc import Sequence

import pytest

from torchcase.plugin import RESULTS_PLUGIN
from torchcase.plugin.invocation import Invocation
from torchcase.plugin.results import ResultsPlugin
from torchcase.show.cell_text import printable
from torchcase.show.terminal import Terminal
from torchcase_reports.formats.results import Results

_LAST_LINES = 12
_LISTING_OPTIONS = {"--co", "--collect-only", "-h", "--help"}


def run_session(
    invocation: Invocation, terminal: Terminal, plugins: Sequence[object] = ()
) -> tuple[int, Results | None]:
    """Returns the exit status, and the results unless the session ended before it could have any."""
    progress, arguments = _ProgressPlugin(terminal), invocation.arguments
    with contextlib.redirect_stdout(io.StringIO()) as pytest_output:
        status = pytest.main([*arguments, "--tb=short", "--no-header"], plugins=[progress, *plugins])
    run = progress.run
    if status == pytest.ExitCode.INTERNAL_ERROR or (run and run.pytest_failed):
        print(pytest_output.getvalue())
    if run is None or run.results is None:
        if status == pytest.ExitCode.OK and _LISTING_OPTIONS.isdisjoint(arguments):
            advice = "Look in pytest's `addopts` for an option that only lists."
            print(f"torchcase: no cell ran. {advice}", file=sys.stderr)
            return pytest.ExitCode.NO_TESTS_COLLECTED, None
        return status, None
    terminal.finish(run.results, run.problems, invocation.out)
    is_explained = run.problems or run.pytest_failed or any(cell.fails_run for cell in run.results.cells)
    if status == pytest.ExitCode.TESTS_FAILED and not is_explained:
        last_lines = "\n".join(pytest_output.getvalue().splitlines()[-_LAST_LINES:])
        print("torchcase: no cell failed, but a pytest plugin failed the run. pytest's last words:")
        print(printable(textwrap.indent(last_lines, "  ")))
        print("Turn that plugin off for cases, as with `torchcase run -- --no-cov` or `-- -o addopts=`.")
    return status, run.results


class _ProgressPlugin:
    """Tells the terminal when each cell starts and ends."""

    def __init__(self, terminal: Terminal) -> None:
        # None until the session starts.
        self.run: ResultsPlugin | None = None
        self._terminal = terminal

    def pytest_sessionstart(self, session: pytest.Session) -> None:
        run = session.config.pluginmanager.get_plugin(RESULTS_PLUGIN)
        assert isinstance(run, ResultsPlugin)
        self.run = run
        self._terminal.start()

    def pytest_runtest_logstart(self, nodeid: str) -> None:
        assert self.run is not None
        self._terminal.cell_started(nodeid, len(self.run.planned))

    def pytest_runtest_logreport(self, report: pytest.TestReport) -> None:
        assert self.run is not None
        if cell := self.run.final_cell(report):
            self._terminal.cell_finished(cell, len(self.run.cells), len(self.run.planned))

    def pytest_unconfigure(self) -> None:
        self._terminal.stop()
