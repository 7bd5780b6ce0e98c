"""The few lines with which a `repro` script looks at what one finding is about, and at nothing else."""

from dataclasses import dataclass

from torchcase.case.declaration import Header
from torchcase.checks.base.places import Speller
from torchcase.modes.mode import Mode
from torchcase_reports.formats.results import Finding


@dataclass(frozen=True)
class Subject:
    """What a check gets, to write its probe."""

    finding: Finding
    header: Header
    mode: Mode
    speller: Speller
    # On the CPU, with no sign of arrays or of tensors that are not dense.
    is_plain: bool = False
    # The program's source names half precision, whose rounding is coarse.
    has_half: bool = False

    @property
    def value(self) -> str:
        """An expression for the finding's place."""
        return self.speller.expression(self.finding.place, may_be_absent=self.finding.aspect == "structure")


@dataclass(frozen=True)
class Probe:
    """Its lines can use `model`, `program`, `args`, `kwargs`, `output`, and `outputs` of all calls so far."""

    # Lines before the program is compiled or exported; before each call; and after the last call made.
    setup: tuple[str, ...] = ()
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    # An expression to compare between eager and the mode. Empty where the run itself fails.
    seen: str = ""
    # The arguments of assert_close after the two values; None compares them with `==`.
    closeness: str | None = None
    # A `with` item around each call.
    around: str = ""
    makes_calls: bool = True
    backward: bool = False
    # An exception from a call becomes its `output`.
    catches: bool = False
    # The fault ends the process with status 0, so another process must notice that.
    may_exit_cleanly: bool = False
    # A pattern for what the script prints on stderr when it shows the bug.
    evidence: str = "AssertionError"
