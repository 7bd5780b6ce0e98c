"""The records of an experiment: what is run, what is looked for, and what came of it."""

from dataclasses import dataclass
from typing import Literal

from torchcase.modes.mode import Mode
from torchcase.worker.protocol.exploring import RangeRecord
from torchcase.worker.protocol.variant import Variant
from torchcase_reports.formats.fingerprint import ExactScope, is_same
from torchcase_reports.formats.results import Fingerprint


@dataclass(frozen=True)
class Experiment:
    """One changed copy of a cell."""

    mode: Mode
    variant: Variant = Variant()
    # The text of a case file, to run in place of the cell's own.
    source: str | None = None


@dataclass(frozen=True)
class Goal:
    """The finding that experiments look for."""

    fingerprint: Fingerprint
    scope: ExactScope
    # The exceptions that the cell's own program raises in eager. An experiment with another is invalid.
    eager_raises: frozenset[str] = frozenset()
    # If set, the only settings that a further run may need to show it, as a header's `config` names them.
    config: frozenset[tuple[str, bool]] | None = None
    # The stage before the experiment's mode must be free of it, or it is that stage's bug.
    starts_in_mode: bool = False

    def is_met_by(self, found: Fingerprint) -> bool:
        return is_same(found, self.fingerprint, self.scope)


@dataclass(frozen=True)
class Result:
    """What one experiment showed."""

    verdict: Literal["same", "another", "clean", "invalid"]
    findings: tuple[Fingerprint, ...] = ()
    # It raised or died, perhaps before it could show the goal's finding.
    stopped_early: bool = False
    # What is wrong with the program in eager, and is not with the cell's own, with its traceback.
    refusal: str = ""
    operator_range: RangeRecord | None = None
