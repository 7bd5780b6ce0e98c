"""Runs the cell with one range of its operators compiled after another, and remembers each result."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from msgspec import structs

from torchcase.experiment.question import Experiment, Result
from torchcase.experiment.runner import Runner
from torchcase.explore.suspect import Suspect
from torchcase.judge.outcome import CheckedRun
from torchcase.judge.runs import Runs
from torchcase.modes.families.compile import DYNAMO
from torchcase.worker.protocol.exploring import RangeRecord
from torchcase.worker.protocol.variant import OperatorRange, Variant
from torchcase_reports.formats.fingerprint import is_same


class RangeExperiments:
    """The experiments of one `locate`. Each compiles an `OperatorRange`, and leaves the rest to eager."""

    def __init__(self, suspect: Suspect, on_each: Callable[[], None]) -> None:
        self.suspect = suspect
        self._on_each = on_each
        self._mode, self._goal, runs = suspect.mode, suspect.goal, suspect.checker.runs
        self._results: dict[OperatorRange, Result] = {}
        if suspect.mode.traces:
            # Dynamo finds the operators, and the mode's steps take the backend's place.
            self._mode = replace(
                DYNAMO, draws=suspect.mode.draws, checks_left_out=suspect.mode.checks_left_out
            )
            header = runs.case.header
            header = structs.replace(header, grad=header.grad and suspect.mode.recipe.differentiable)
            runs = Runs(runs.machine, replace(runs.case, header=header), runs.interpreter, runs.device)
            # A piece is exported during a call, so the same error then comes from that call.
            if suspect.finding.check == "raises" and suspect.finding.actual:
                self._goal = replace(self._goal, scope="error")
        self.runner = Runner(runs, self._goal)

    def finding_is(self, compiled: OperatorRange) -> Literal["there", "gone", "unclear"]:
        """Says what becomes of the finding. A run that fails in a related way proves nothing."""
        result, wanted = self._result(compiled), self._goal.fingerprint
        if result.verdict == "same":
            return "there"
        has_changed = any(
            (found.check, found.place) == (wanted.check, wanted.place) or is_same(found, wanted, "kind")
            for found in result.findings
        )
        return "unclear" if result.verdict == "invalid" or result.stopped_early or has_changed else "gone"

    def record(self, compiled: OperatorRange) -> RangeRecord:
        return self._result(compiled).operator_range or RangeRecord()

    def check(self, compiled: OperatorRange) -> CheckedRun:
        """Runs one whose values are needed, which a `Result` does not hold."""
        return self.runner.checker(self._experiment(compiled)).check(self._mode)

    def _result(self, compiled: OperatorRange) -> Result:
        if compiled not in self._results:
            self._results[compiled] = self.runner.run(self._experiment(compiled))
        return self._results[compiled]

    def _experiment(self, compiled: OperatorRange) -> Experiment:
        self._on_each()
        own = self.suspect.mode
        compiled = replace(compiled, steps=own.recipe.steps if own.traces else ())
        return Experiment(self._mode, Variant(operator_range=compiled))
