"""Picks the finding that a script is to show from stored results."""

from torchcase.case.declaration import Case
from torchcase.explore.repro.issue import IssueDetails
from torchcase.explore.suspect import choose_finding
from torchcase_reports.errors import UserError
from torchcase_reports.formats.fingerprint import fingerprint_of, is_same
from torchcase_reports.formats.results import DEFAULT_LABEL, Environment, PlannedCell, Results


def stored_facts(results: Results, case: Case, wanted: PlannedCell, check: str | None) -> IssueDetails:
    every = [cell for cell in results.cells if cell.id == wanted.id]
    if not every:
        raise UserError(f"the results hold no cell {wanted.id}. Check its mode and device.")
    labelled = [cell for cell in every if cell.label == wanted.label != DEFAULT_LABEL]
    cell, finding = choose_finding(labelled or every, check)
    if not finding.aspect:
        raise UserError(
            f"cannot read the stored finding {finding.message!r}. Leave --results out to run the cell."
        )
    chosen = fingerprint_of(finding)
    seen_on = [
        one.torch for one in every if any(is_same(chosen, fingerprint_of(f), "place") for f in one.findings)
    ]
    environments = (one for one in results.environments if (one.label, one.torch) == (cell.label, cell.torch))
    environment = next(environments, Environment(cell.label, cell.torch))
    return IssueDetails(case, cell, finding, environment, seen_on)
