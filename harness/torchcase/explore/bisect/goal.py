"""Finds what the bad commit's cell has and the good one's lacks, and looks for that in other commits."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Literal

from msgspec.structs import replace

from torchcase_reports.formats.compiling import GraphEvent
from torchcase_reports.formats.fingerprint import fingerprint_of, is_same, is_worse, limits_of
from torchcase_reports.formats.results import Cell, Finding
from torchcase_reports.render import result_text, wording
from torchcase_reports.triage.changed_results import ChangedValue, compare_sketches
from torchcase_reports.triage.graph_changes import graph_changes, is_same_event
from torchcase_reports.triage.regressions import as_finding

# What `--check` takes, beside the names of the checks.
KINDS = ("breaks", "recompiles", "results")
State = Literal["good", "bad", "skip"]


@dataclass(frozen=True)
class Goal:
    """One thing that the bad commit has and the good one lacks."""

    # The word for `--check` that chooses it.
    check: str
    # Returns its words if this cell shows it, and otherwise an empty string.
    shown_in: Callable[[Cell], str]
    good: Cell
    bad: Cell

    def state_of(self, cell: Cell) -> tuple[State, str]:
        """Also returns why a commit is skipped."""
        if self.shown_in(cell):
            return "bad", ""
        # A finding that one of the two ends has is known not to hide the goal.
        at_the_ends = (*self.good.findings, *self.bad.findings)
        for found in cell.findings:
            if not any(_is_like(found, other) for other in at_the_ends):
                return "skip", f"it fails in another way: {wording.symptom(found)}"
        if self.check == "results" and not cell.sketch:
            return "skip", "eager gave no results"
        return "good", ""


def goals(good: Cell, bad: Cell) -> Iterator[Goal]:
    """Yields the findings first, then the new graph breaks and recompiles, and then a changed result."""
    for finding in bad.findings:
        goal = Goal(finding.check, _finding_like(finding, good), good, bad)
        if goal.shown_in(bad):
            yield goal
    for event in _new_events(good, bad):
        yield Goal(f"{event.kind}s", _event_like(event, good), good, bad)
    if changed_values(good, bad):
        yield Goal("results", _result_like(bad, good), good, bad)


def changed_values(before: Cell, after: Cell) -> tuple[ChangedValue, ...]:
    return compare_sketches(before.sketch or (), after.sketch or ()).changed


def _finding_like(wanted: Finding, good: Cell) -> Callable[[Cell], str]:
    # If the good commit has it too, the question is when it got worse.
    earlier = [limits_of(fingerprint_of(one)) for one in good.findings if _is_like(one, wanted)]

    def shown_in(cell: Cell) -> str:
        alike = (found for found in cell.findings if _is_like(found, wanted))
        new = (found for found in alike if all(is_worse(fingerprint_of(found), limits) for limits in earlier))
        return next(map(wording.symptom, new), "")

    return shown_in


def _event_like(wanted: GraphEvent, good: Cell) -> Callable[[Cell], str]:
    def shown_in(cell: Cell) -> str:
        alike = (event for event in _new_events(good, cell) if is_same_event(event, wanted))
        return next((as_finding(event).message for event in alike), "")

    return shown_in


def _result_like(bad: Cell, good: Cell) -> Callable[[Cell], str]:
    def shown_in(cell: Cell) -> str:
        changed = changed_values(good, cell)
        # A result that is neither end's may be a mistake that was soon undone.
        return (
            f"changed result: {result_text.sentence(changed[0])}"
            if changed and not changed_values(bad, cell)
            else ""
        )

    return shown_in


def _new_events(good: Cell, cell: Cell) -> tuple[GraphEvent, ...]:
    """Returns them whatever the case's budget allows."""
    log = cell.graph_log and replace(cell.graph_log, budgets={})
    changes = graph_changes(good, replace(cell, graph_log=log))
    return (*changes.new, *changes.after_edit) if changes else ()


def _is_like(one: Finding, other: Finding) -> bool:
    return is_same(fingerprint_of(one), fingerprint_of(other), "kind")
