"""The finding that `locate` and `shrink` follow, and what makes one in another run the same."""

import re
from collections.abc import Hashable, Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from torchcase.case.declaration import Case, Target
from torchcase.checks import all_checks
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import as_finding
from torchcase.checks.raises import UNDECLARED
from torchcase.execute.machine import Machine
from torchcase.interpreters.choice import Interpreter
from torchcase.judge.causes import causes
from torchcase.judge.checker import Checker
from torchcase.judge.endings import OWN_FAILURE
from torchcase.judge.engine import Engine
from torchcase.judge.outcome import CheckedRun
from torchcase.judge.runs import Runs
from torchcase.modes import ladder
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.plan.cells import Planned
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import Cell, Finding

# What the two sides are says which bug it is. For other aspects, that changes with the program.
_TELLING_ASPECTS = ("dtype", "type", "device", "autograd")


@dataclass(frozen=True)
class Suspect:
    planned: Planned
    cell: Cell
    finding: Finding
    # The first of the modes that lead up to the cell's in which it shows, and its difference there.
    mode: Mode
    difference: Difference
    checker: Checker

    def is_in(self, checked: CheckedRun) -> bool:
        """For another run of the same program."""
        wanted = self.difference.key, identity(self.difference)
        return any((found.key, identity(found)) == wanted for found in checked.outcome.differences)


def identity(found: Difference) -> Hashable:
    """All that stays the same when the program around a fault changes: not its place, call or numbers."""
    signature = all_checks()[found.check].signature(replace(found, call=0))
    is_telling = found.aspect in _TELLING_ASPECTS or found.check == "globals"
    # A test that fails by itself shrinks to a program that raises in eager.
    wording = UNDECLARED if found.wording == OWN_FAILURE else found.wording
    return (
        (found.check, found.aspect, found.of_gradient, wording.steady, found.during == "backward"),
        (found.expected, found.actual) if is_telling else (),
        found.place if found.check == "globals" else "",
        # Export loses a tied weight's name by one bug, and an unused weight's by another.
        found.check == "names" and bool(found.detail),
        steady_part(str(signature).replace("\\'", "'")) if signature else "",
    )


def steady_part(message: str) -> str:
    """A quoted name or a number is usually the program's own."""
    return re.sub(r"-?\d+|(?<=[ (])'[^' ]*'", "", message)


def choose_finding(cells: Sequence[Cell], check: str | None) -> tuple[Cell, Finding]:
    """The cells are one, on one or more releases."""
    checks = [check] if check else all_checks()
    found = [(cell, finding) for cell in cells for finding in cell.findings if finding.check in checks]
    if not found:
        cell = cells[-1]
        if check and (others := dict.fromkeys(finding.check for finding in cell.findings)):
            raise UserError(f"{cell.id} has no {check} finding. Give --check one of: {', '.join(others)}.")
        reason = f" ({cell.reason.splitlines()[0].rstrip('.')})" if cell.reason else ""
        raise UserError(
            f"{cell.id} has no {f'{check} ' if check else ''}finding on torch {cell.torch}: "
            f"its verdict is {cell.verdict}{reason}. Name an affected release with --torch or --python."
        )
    # What no `known` entry covers is the news.
    return min(found, key=lambda pair: pair[1].known)


def find_suspect(machine: Machine, planned: Planned, check: str | None) -> Suspect:
    """Raises UserError unless the cell shows the finding time after time."""
    cell, finding = choose_finding([Engine(machine).run(planned)], check)
    if finding.known:
        # Only a finding that is not known gets its stage.
        unknown = replace(planned.case, header=structs.replace(planned.case.header, known=()))
        cell = Engine(machine).run(replace(planned, case=unknown))
        finding = next((one for one in cell.findings if _is_same(one, finding)), finding)
    checker = checker_of(machine, planned.case, planned.interpreter, planned.device, planned.mode)
    for mode in _modes_to_try(planned.mode, finding, checker):
        differences = causes(checker.check(mode).outcome.differences)
        if same := [found for found in differences if _is_same(as_finding(found, ""), finding)]:
            suspect = Suspect(planned, cell, finding, mode, same[0], checker)
            if suspect.is_in(checker.check(mode)):
                return suspect
            break
    raise UserError(
        f"{cell.id} is unsteady: its {finding.check} finding comes and goes from run to run. "
        "Seed what is random in it, or repeat the call until it fails every time."
    )


def checker_of(machine: Machine, case: Case, interpreter: Interpreter, device: str, mode: Mode) -> Checker:
    facts = machine.info(interpreter, packages=case.package_names)
    target = Target(mode.name, device, facts.torch, facts.packages, case.combination)
    return Checker(Runs(machine, case, interpreter, device), case, target)


def _is_same(first: Finding, second: Finding) -> bool:
    fields = ("check", "place", "aspect", "site", "related", "of_gradient")
    return all(getattr(first, name) == getattr(second, name) for name in fields)


def _modes_to_try(mode: Mode, finding: Finding, checker: Checker) -> list[Mode]:
    """An earlier stage is much cheaper to run."""
    site = next((one for one in checker.reference.answer.sites if one.where == finding.site), None)
    rungs = [] if site and site.step and not mode.traces else ladder(mode_at(mode, site))[:-1]
    return [*(rung for rung in rungs if rung.stage == finding.stage), mode]
