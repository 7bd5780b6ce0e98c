"""Reduces a case's cells to what `known` entries can record, and refuses those that cannot be blessed."""

from collections.abc import Iterable
from dataclasses import dataclass

from packaging.utils import canonicalize_name
from packaging.version import InvalidVersion

from torchcase.author.bless.release_ranges import Release, as_release
from torchcase.case.declaration import Case, Known, Target, release
from torchcase.case.params import Combination
from torchcase.checks import all_checks
from torchcase.checks.base.places import is_ignored
from torchcase.judge.verdict.blind_spots import BlindSpots
from torchcase.modes import find_mode, mode_problem
from torchcase_reports.errors import UserError
from torchcase_reports.formats.params import params_suffix
from torchcase_reports.formats.results import SKIPPED, Cell, Finding
from torchcase_reports.formats.volatile import steady_stretches

_LONGEST_MATCH = 100
_SHORTEST_USEFUL_MATCH = 12


@dataclass(frozen=True)
class CellResult:
    """The findings of one cell on one torch release."""

    target: Target
    release: Release
    label: str
    # False for a cell that was skipped or unsupported: it is neither good nor bad.
    ran: bool
    findings: tuple[Finding, ...]
    # The checks and places that were not compared, about which it says nothing.
    blind: BlindSpots

    def judges(self, entry: Known) -> bool:
        """Says whether the cell would have shown the entry's bug, had it been there."""
        return self.ran and not self.blind.hide(entry)

    def shows(self, entry: Known) -> bool:
        return any(map(entry.describes, self.findings))


def cell_results(case: Case, cells: Iterable[Cell]) -> list[CellResult]:
    """Returns the cells' results under the case's `skip` and `ignore` entries as they are now.

    So adding such an entry needs no new run.
    """
    results = []
    combinations = {program.combination.suffix: program.combination for program in case.programs()}
    for cell in cells:
        packages = {str(canonicalize_name(name)): version for name, version in cell.packages.items()}
        combination = combinations.get(params_suffix(cell.params))
        if combination is None and cell.verdict != "error":
            raise UserError(f"{cell.id} does not fit the case's `params` as they are now. Run it again.")
        target = Target(cell.mode, cell.device, cell.torch, packages, combination or Combination())
        number = _release_of(cell)
        is_skipped_now = number is not None and any(entry.applies_to(target) for entry in case.header.skip)
        skipped = cell.verdict in SKIPPED or is_skipped_now
        if not skipped and (problem := _problem(cell, number)):
            raise UserError(f"{cell.id} on torch {cell.torch or 'unknown'} {problem}")
        if number is not None and combination is not None:
            ignores = [entry for entry in case.header.ignore if entry.applies_to(target)]
            findings = tuple(
                found
                for found in (() if skipped else _last_findings(cell))
                if not any(is_ignored(entry, found.check, found.place, found.related) for entry in ignores)
            )
            mode = find_mode(cell.mode)
            not_run = {
                *(mode.checks_left_out if mode else ()),
                *(one.check for one in ignores if not one.place),
            }
            blind = BlindSpots(not_run, cell.not_compared, findings)
            results.append(CellResult(target, number, cell.label, not skipped, findings, blind))
    return results


def symptom_of(finding: Finding) -> str:
    """Returns the part of the message to record as `match`."""
    if finding.symptom.strip() and finding.symptom in finding.message:
        return finding.symptom
    stretches = [text.strip(" ,:;([")[:_LONGEST_MATCH] for text in steady_stretches(finding.message)]
    best = stretches[0] if len(stretches[0]) >= _SHORTEST_USEFUL_MATCH else max(stretches, key=len)
    return best or finding.message[:_LONGEST_MATCH]


def _release_of(cell: Cell) -> Release | None:
    try:
        return as_release(release(cell.torch))
    except InvalidVersion:
        return None


def _last_findings(cell: Cell) -> tuple[Finding, ...]:
    if cell.verdict == "flaky":
        return cell.attempts[-1].findings if cell.attempts else ()
    return cell.findings


def _problem(cell: Cell, number: Release | None) -> str | None:
    """Says why a cell cannot be blessed, if so."""
    if cell.verdict == "error":
        reason = cell.reason.strip().partition("\n")[0].rstrip(".") or "no reason was recorded"
        return f"is an error, which cannot be blessed: {reason}. Put that right, or skip the cell."
    has_its_findings = bool(cell.findings) or cell.verdict not in ("fail", "known")
    knows_findings = all(finding.check in all_checks() and finding.message for finding in cell.findings)
    knows_cell = number is not None and not mode_problem(cell.mode)
    if knows_cell and has_its_findings and knows_findings:
        return None
    return "is not as this torchcase records a cell. Run it again, or upgrade torchcase."
