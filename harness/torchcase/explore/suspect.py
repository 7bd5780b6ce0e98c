"""Runs a cell, and picks the finding that `locate`, `shrink` or `repro` is to follow."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from msgspec import structs

from torchcase.checks import all_checks
from torchcase.checks.base.difference import Difference
from torchcase.checks.base.words import as_finding, fingerprint
from torchcase.execute.machine import Machine
from torchcase.experiment.question import Goal
from torchcase.experiment.runner import Runner, exceptions_in
from torchcase.judge.checker import Checker
from torchcase.judge.engine import Engine
from torchcase.judge.outcome import CheckedRun
from torchcase.judge.verdict.causes import causes
from torchcase.modes import stages_up_to
from torchcase.modes.at_site import mode_at
from torchcase.modes.mode import Mode
from torchcase.plan.cells import Planned
from torchcase_reports.errors import UserError
from torchcase_reports.formats.fingerprint import fingerprint_of, is_same
from torchcase_reports.formats.results import NO_SITE, Cell, Finding

# A finding must show twice, and a third time if its cell is so quick.
_QUICK_SECONDS = 10


@dataclass(frozen=True)
class Suspect:
    """A finding that shows every time, with the cheapest mode that shows it."""

    planned: Planned
    cell: Cell
    finding: Finding
    # The first of the modes that lead up to the cell's in which it shows, and its difference there.
    mode: Mode
    difference: Difference
    checker: Checker

    @property
    def goal(self) -> Goal:
        """Returns the goal of finding it again in the same program."""
        return Goal(fingerprint(self.difference), "place", frozenset(exceptions_in(self.checker.reference)))

    def is_in(self, checked: CheckedRun) -> bool:
        return Runner(self.checker.runs, self.goal).shows(checked)


def choose_finding(cells: Sequence[Cell], check: str | None) -> tuple[Cell, Finding]:
    """Picks one finding from the runs of a cell on one or more releases, or raises UserError."""
    checks = [check] if check else all_checks()
    found = [(cell, finding) for cell in cells for finding in cell.findings if finding.check in checks]
    if not found:
        cell = cells[-1]
        if check and (others := dict.fromkeys(finding.check for finding in cell.findings)):
            raise UserError(f"{cell.id} has no {check} finding. Give --check one of: {', '.join(others)}.")
        advice = (
            "Give the --target of its run."
            if cell.reason == NO_SITE
            else "Name an affected release with --torch or --python."
        )
        reason = f" ({cell.reason.splitlines()[0].rstrip('.')})" if cell.reason else ""
        raise UserError(
            f"{cell.id} has no {f'{check} ' if check else ''}finding on torch {cell.torch}: "
            f"its verdict is {cell.verdict}{reason}. {advice}"
        )
    # What no `known` entry covers is the news.
    return min(found, key=lambda pair: pair[1].known)


def find_suspect(machine: Machine, planned: Planned, check: str | None) -> Suspect:
    """Runs the cell and picks its finding. Raises UserError unless it shows time after time."""
    engine = Engine(machine)
    cell, finding = choose_finding([engine.run(planned)], check)
    if finding.known:
        # Only a finding that is not known gets its stage.
        unknown = replace(planned.case, header=structs.replace(planned.case.header, known=()))
        cell = Engine(machine).run(replace(planned, case=unknown))
        finding = next((one for one in cell.findings if _is_same(one, finding)), finding)
    # A finding of eager's own must show again in a new run.
    checker = Checker.of(machine, planned) if planned.mode.is_eager else engine.checker(planned)
    for mode in _modes_to_try(planned.mode, finding, checker):
        differences = causes(checker.check(mode).outcome.differences)
        if same := [found for found in differences if _is_same(as_finding(found, ""), finding)]:
            suspect = Suspect(planned, cell, finding, mode, same[0], checker)
            if cell.duration > _QUICK_SECONDS or suspect.is_in(checker.check(mode)):
                return suspect
            break
    raise UserError(
        f"{cell.id} is unsteady: its {finding.check} finding comes and goes from run to run. "
        "Seed what is random in it, or repeat the call until it fails every time."
    )


def _is_same(first: Finding, second: Finding) -> bool:
    return is_same(fingerprint_of(first), fingerprint_of(second), "place")


def _modes_to_try(mode: Mode, finding: Finding, checker: Checker) -> list[Mode]:
    """Lists the stage at fault before the cell's own mode, since an earlier stage is much cheaper to run."""
    site = next((one for one in checker.reference.answer.sites if one.where == finding.site), None)
    stages = [] if site and site.step and not mode.traces else stages_up_to(mode_at(mode, site))[:-1]
    return [*(stage for stage in stages if stage.stage == finding.stage), mode]
