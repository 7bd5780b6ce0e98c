"""Picks the finding that a script is to show."""

from collections.abc import Iterable

from torchcase.author.repro.first_release import with_fields
from torchcase.checks import all_checks
from torchcase_reports.errors import UserError
from torchcase_reports.formats.results import DEFAULT_LABEL, Cell, Finding, PlannedCell


def choose_finding(every: Iterable[Cell], wanted: PlannedCell, check: str | None) -> tuple[Cell, Finding]:
    cells = [cell for cell in every if cell.id == wanted.id]
    if wanted.label != DEFAULT_LABEL:
        cells = [cell for cell in cells if cell.label == wanted.label] or cells
    if not cells:
        raise UserError(f"the results hold no cell {wanted.id}. Check its mode and device.")
    checks = [check] if check else all_checks()
    found = [(cell, finding) for cell in cells for finding in cell.findings if finding.check in checks]
    if not found:
        cell = cells[-1]
        reason = f" ({cell.reason.splitlines()[0].rstrip('.')})" if cell.reason else ""
        raise UserError(
            f"{wanted.id} has no {f'{check} ' if check else ''}finding on torch {cell.torch}: "
            f"its verdict is {cell.verdict}{reason}. Name an affected release with --torch or --python."
        )
    # What no `known` entry covers is the news.
    cell, finding = min(found, key=lambda pair: pair[1].known)
    return cell, finding if finding.aspect else with_fields(finding)
