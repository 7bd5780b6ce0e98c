"""Parses a cell's id that a user has typed, such as `cases/a.py::compile.inductor-cpu`."""

import re
from dataclasses import dataclass

from torchcase.case.declaration import Case
from torchcase_reports.errors import UserError, nearest
from torchcase_reports.formats.results import DEFAULT_LABEL

_END = r"::(\w[\w.-]*)-([a-z][\w:]*)"
_LABEL = r"(?:\[([^][]+)\])?"
_WITH_PARAMS = re.compile(rf"(.+?\.py){_END}(\[\w+=.+?\]){_LABEL}")
_PLAIN = re.compile(rf"(.+?\.py(?:::.+)?){_END}()(?:\[(.+)\])?")


@dataclass(frozen=True)
class CellId:
    """The parts of a cell's id. Whether they name anything that exists is not checked."""

    case: str
    mode: str
    device: str
    # The combination of `params`, with its brackets.
    suffix: str
    label: str

    def program_of(self, case: Case) -> Case:
        """Returns the case with the combination of `params` that this id names."""
        programs = {program.combination.suffix: program for program in case.programs()}
        if self.suffix in programs:
            return programs[self.suffix]
        if not case.header.params:
            raise UserError(f"{case.name} has no params. Remove {self.suffix} from the cell's id.")
        if not self.suffix:
            example = f"{self.case}::{self.mode}-{self.device}{next(iter(programs))}"
            raise UserError(f"{case.name} has params. Name one combination, as in '{example}'.")
        raise UserError(f"{case.name} has no combination {self.suffix}. {nearest(self.suffix, programs)}")


def parse_cell(text: str) -> CellId | None:
    """Parses `PATH::MODE-DEVICE`, in which PATH may be a test's node id. Returns None for other text.

    The id may end in `[PARAMS]`, and in `[LABEL]`.
    """
    found = _WITH_PARAMS.fullmatch(text) or _PLAIN.fullmatch(text)
    return CellId(found[1], found[2], found[3], found[4], found[5] or DEFAULT_LABEL) if found else None


def as_keyword(text: str) -> str:
    """Respells an id or an expression for pytest's -k, which takes no `=` and no comma."""
    return text.replace("=", ":").replace(",", "+")
