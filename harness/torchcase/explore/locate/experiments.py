"""Runs the cell with one cut after another."""

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

from msgspec import structs

from torchcase.checks.base.difference import Difference
from torchcase.execute.machine import Machine
from torchcase.explore.suspect import Suspect, checker_of, identity, steady_part
from torchcase.judge.outcome import CheckedRun
from torchcase.modes.families.compile import DYNAMO
from torchcase.worker.protocol.exploring import RangeRecord
from torchcase.worker.protocol.variant import OperatorRange, Variant

# A run that fails in another way may have ended before the finding, and so proves nothing.
Sight = Literal["there", "gone", "unclear"]


class Experiments:
    def __init__(self, machine: Machine, suspect: Suspect, on_each: Callable[[], None]) -> None:
        self.suspect = suspect
        self._on_each = on_each
        self._mode, self._checker = suspect.mode, suspect.checker
        self._made: dict[OperatorRange, tuple[Sight, RangeRecord]] = {}
        if suspect.mode.traces:
            # Dynamo finds the operators, and the mode's steps take the backend's place.
            planned, recipe = suspect.planned, suspect.mode.recipe
            header = structs.replace(
                planned.case.header, grad=planned.case.header.grad and recipe.differentiable
            )
            self._mode = replace(DYNAMO, draws=suspect.mode.draws, unpromised=suspect.mode.unpromised)
            case = replace(planned.case, header=header)
            self._checker = checker_of(machine, case, planned.interpreter, planned.device, planned.mode)

    def sight(self, cut: OperatorRange) -> Sight:
        return self._outcome(cut)[0]

    def record(self, cut: OperatorRange) -> RangeRecord:
        return self._outcome(cut)[1]

    def check(self, cut: OperatorRange) -> CheckedRun:
        self._on_each()
        own = self.suspect.mode
        cut = replace(cut, steps=own.recipe.steps if own.traces else ())
        return self._checker.check(self._mode, variant=Variant(operator_range=cut))

    def shows(self, checked: CheckedRun) -> bool:
        wanted = self.suspect.difference
        if not (self.suspect.mode.traces and wanted.check == "raises" and wanted.particulars.get("account")):
            return self.suspect.is_in(checked)
        # A piece is exported during a call, so the same error is worded as that call's.
        return any(_error_of(found) == _error_of(wanted) for found in checked.outcome.differences)

    def _outcome(self, cut: OperatorRange) -> tuple[Sight, RangeRecord]:
        if cut not in self._made:
            checked = self.check(cut)
            self._made[cut] = (
                self._seen_in(checked),
                checked.observation.answer.operator_range or RangeRecord(),
            )
        return self._made[cut]

    def _seen_in(self, checked: CheckedRun) -> Sight:
        wanted, differences = self.suspect.difference, checked.outcome.differences
        if self.shows(checked):
            return "there"
        is_changed = any(
            found.key[:2] == wanted.key[:2] or identity(found) == identity(wanted) for found in differences
        )
        return "unclear" if checked.stopped_early or is_changed else "gone"


def _error_of(found: Difference) -> tuple[str, str, str]:
    return found.check, found.actual, steady_part(found.particulars.get("account", "").partition(": ")[2])
