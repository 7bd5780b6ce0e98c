"""Runs cells one after another: retries those that fail, and shares eager's runs between them."""

from msgspec.structs import replace

from torchcase.execute.foreground import Foreground
from torchcase.execute.machine import Machine
from torchcase.judge import obstacles
from torchcase.judge.checker import Checker
from torchcase.judge.steps import run_cell
from torchcase.plan.cells import Planned
from torchcase.plan.requirements import Required
from torchcase_reports.formats.results import FAILED, PASSED, Attempt, Cell
from torchcase_reports.formats.sketch import CallSketch


class Engine:
    """Takes planned cells to their results. Every command that runs a cell goes through one."""

    def __init__(self, machine: Machine, required: Required | None = None, retries: int = 0) -> None:
        self.machine = machine
        self._required = required or Required()
        self._retries = retries
        # The latest program's only: its cells come together, and eager's runs can be large.
        self._latest: tuple[object, Checker] | None = None

    def run(
        self,
        planned: Planned,
        eager_is_selected: bool = False,
        foreground: Foreground | None = None,
        earlier: Cell | None = None,
    ) -> Cell:
        """Runs one cell, with retries, and returns its result.

        When the eager cell is selected too, it reports a broken reference and this cell is only skipped.
        `earlier` is the cell's failure, if this is a rerun.
        """
        cell = earlier
        for _ in range(self._retries + 1):
            if cell and (planned.mode.is_eager or cell.verdict == "error"):
                self._latest = None
            checker = self.checker(planned)
            latest = run_cell(planned, checker, self._required, eager_is_selected and not cell, foreground)
            cell = _after_retry(cell, latest) if cell else latest
            if latest.verdict not in FAILED or latest.broken_environment:
                break
        assert cell is not None
        return cell

    def sketch(self, planned: Planned) -> tuple[CallSketch, ...] | None:
        """Returns the sketch of eager's results. Ask after the program's last cell, whose runs it uses."""
        checker = self.checker(planned)
        if not checker.runs.kept_eager_runs:
            return None
        # NumPy is slow to import.
        from torchcase.judge.sketching.pooling import sketch_of

        return sketch_of(checker)

    def lacks_reference(self, planned: Planned) -> bool:
        """Says whether the cell could run, but for a failure in eager."""
        checker = self.checker(planned)
        if planned.mode.is_eager or obstacles.before_running(planned, checker, self._required):
            return False
        return not checker.has_reference

    def checker(self, planned: Planned) -> Checker:
        """Returns the program's checker. That of the latest program has eager's runs already."""
        key = (planned.case.path, planned.cell.program, planned.device, planned.interpreter)
        if self._latest is None or self._latest[0] != key:
            self._latest = key, Checker.of(self.machine, planned)
        return self._latest[1]


def _after_retry(failed: Cell, latest: Cell) -> Cell:
    shown = latest if latest.fails_run else failed
    return replace(
        shown,
        verdict="flaky" if latest.verdict in PASSED else shown.verdict,
        attempts=(*(failed.attempts or [_attempt(failed)]), _attempt(latest)),
        duration=failed.duration + latest.duration,
    )


def _attempt(cell: Cell) -> Attempt:
    return Attempt(cell.verdict, cell.findings, cell.reason, cell.duration)
