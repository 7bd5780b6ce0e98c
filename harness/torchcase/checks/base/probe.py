"""Defines what a check gets and gives when `repro` asks it for the lines that show one finding."""

from dataclasses import dataclass

from torchcase.case.declaration import Header
from torchcase.checks.base.places import PlaceWriter
from torchcase.modes.mode import Mode
from torchcase_reports.formats.results import Finding


@dataclass(frozen=True)
class ProbeContext:
    """The finding that a check is to write a probe for, and what it needs to know of the program."""

    finding: Finding
    header: Header
    mode: Mode
    place_writer: PlaceWriter
    # On the CPU, with no sign of arrays or of tensors that are not dense.
    is_plain: bool = False
    # The program's source names half precision, whose rounding is coarse.
    has_half: bool = False

    @property
    def value(self) -> str:
        """An expression for the finding's place."""
        return self.place_writer.expression(
            self.finding.place, may_be_absent=self.finding.aspect == "structure"
        )


@dataclass(frozen=True)
class Probe:
    """The lines with which a `repro` script looks at what one finding is about, and at nothing else.

    They can use `model`, `program`, `args`, `kwargs`, `output`, and the `outputs` of all calls so far.
    """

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
