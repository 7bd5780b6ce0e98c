"""Holds what each cell recorded against the baseline's: graph breaks, recompiles, results and cost.

None of these is a difference from eager, so a cell that has them still passes on its own.
"""

from collections.abc import Iterator
from functools import cached_property

from msgspec.structs import replace

from torchcase_reports.formats.compiling import GraphEvent
from torchcase_reports.formats.results import PASSED, SKIPPED, Cell, Finding
from torchcase_reports.triage.baseline import Baseline
from torchcase_reports.triage.changed_results import ChangedResult, compare_sketches, eager_id
from torchcase_reports.triage.commit_state import CommitState
from torchcase_reports.triage.cost_growth import cost_growth
from torchcase_reports.triage.graph_changes import GraphChanges, graph_changes
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.record import Change, ChangeKind, Outcome

_NOT_RECORDED = "the baseline did not record its {}"
_EVENTS = "graph breaks and recompiles"


class Regressions:
    """Compares a commit with its baseline. The attributes hold what it found."""

    def __init__(self, head: CommitState, baseline: Baseline) -> None:
        self._baseline = baseline
        self._programs = _by_program(baseline)
        # By the `id` of an outcome at the head.
        self.new_events: dict[int, tuple[Finding, ...]] = {}
        self.changed_results: dict[int, ChangedResult] = {}
        self.changes: list[Change] = []
        programs = _by_program(head)
        # A program that is new may then be an old one under another name.
        self._may_be_renamed = bool(self._programs.keys() - programs.keys())
        for program in programs.values():
            self._compare_program([outcome for outcome in program if outcome.verdict not in SKIPPED])

    def _compare_program(self, outcomes: list[Outcome]) -> None:
        passed = [one for one in outcomes if one.verdict in PASSED]
        if passed and passed[0].cell and (obstacle := self._baseline.obstacle(passed[0].cell)):
            self._note("baseline_broken", passed[0], obstacle)
            return
        for outcome in outcomes:
            if outcome.cell:
                self._compare_compiling(outcome, outcome.cell)
        # Each job has one cell with a sketch. A program that has lost its sketch must not go unseen.
        for outcome in [one for one in outcomes if one.cell and one.cell.sketch] or passed[:1]:
            self._compare_results(outcome)

    def _compare_results(self, outcome: Outcome) -> None:
        cell = outcome.cell
        assert cell is not None
        program = self._programs.get((eager_id(cell), cell.label), [])
        sketched = self._baseline.closest([one for one in program if one.cell and one.cell.sketch], outcome)
        before = sketched[0].cell if sketched else None
        if before is None:
            if cell.sketch and (program or not self._is_added(outcome)):
                self._note("not_compared", outcome, _NOT_RECORDED.format("results"))
            elif cell.sketch and self._may_be_renamed:
                self._note("not_compared", outcome, "it is new, or has a new name")
            return
        comparison = compare_sketches(before.sketch or (), cell.sketch or ())
        if comparison.changed:
            self.changed_results[id(outcome)] = ChangedResult(before, cell, comparison.changed, outcome.job)
        for reason in comparison.not_compared:
            self._note("not_compared", outcome, reason)

    def _compare_compiling(self, outcome: Outcome, cell: Cell) -> None:
        if not (cell.graph_log or cell.cost):
            return
        before = next((one.cell for one in self._baseline.counterparts(outcome)), None)
        if before is None:
            if cell.graph_log and not self._is_added(outcome):
                self._note("not_compared", outcome, _NOT_RECORDED.format(_EVENTS))
            return
        for growth in cost_growth(before, cell):
            self._note("costlier", outcome, growth)
        if cell.graph_log is None or "graphs" in cell.ignored:
            return
        found = graph_changes(before, cell, self._events)
        if found is None:
            if cell.graph_log.events or before.graph_log is None:
                reason = "it ended sooner on the baseline" if before.graph_log else _NOT_RECORDED
                self._note("not_compared", outcome, reason.format(_EVENTS))
            return
        if any(one.check == "graphs" and not one.known for one in cell.findings):
            # It is over its budget, and its own finding cannot tell which break is the new one.
            found = replace(found, new=(*found.new, *found.within_budget), within_budget=())
        if found.new:
            self.new_events[id(outcome)] = tuple(map(as_finding, found.new))
        for kind, detail in _graph_notes(found, before, cell):
            self._note(kind, outcome, detail)

    def _note(self, kind: ChangeKind, outcome: Outcome, detail: str) -> None:
        self.changes.append(Change(kind, outcome, detail))

    def _is_added(self, outcome: Outcome) -> bool:
        """Says whether the change adds the cell, which then has nothing to differ from."""
        return self._baseline.why_absent(outcome) == "added"

    @cached_property
    def _events(self) -> set[GraphEvent]:
        return {event for cell in self._baseline.cells if cell.graph_log for event in cell.graph_log.events}


def _by_program(commit: CommitState) -> dict[tuple[str, str], list[Outcome]]:
    return grouped(((eager_id(one.cell), one.label), one) for one in commit.outcomes if one.cell)


def as_finding(event: GraphEvent) -> Finding:
    """Makes the finding for a new event. Those with one cause have the same `symptom`."""
    return Finding(
        "graphs",
        f"new {described(event)}",
        detail=event.statement,
        symptom=f"new {_noun(event)} at {event.where}" if event.file else f"new {described(event)}",
        line=event.caller or event.where,
        aspect=event.kind,
    )


def described(event: GraphEvent) -> str:
    where = f" at {event.where} in {event.function}" if event.file else ""
    where += f", called from {event.caller}" if event.caller else ""
    where += ", in a loop, so that Dynamo skips the function around that" if event.in_loop else ""
    times = f" ({event.count:,} times)" if event.count > 1 else ""
    return f"{_noun(event)}{where}: {event.reason}{times}"


def _noun(event: GraphEvent) -> str:
    return "graph break" if event.kind == "break" else "recompile"


def _graph_notes(found: GraphChanges, before: Cell, now: Cell) -> Iterator[tuple[ChangeKind, str]]:
    assert before.graph_log is not None
    assert now.graph_log is not None
    budgets, earlier = now.graph_log.budgets, before.graph_log.budgets
    # A budget that was not there before takes the place of the baseline's count.
    raised = {key for key, limit in budgets.items() if limit > earlier.get(key, 0)}
    for event in found.within_budget:
        key = now.graph_log.budget_for(event.kind)
        raised.discard(key)
        yield "budgeted", f"{key} = {budgets[key]} allows a new {described(event)}"
    for key in sorted(raised):
        yield "budgeted", f"{key} = {budgets[key]}, and was {earlier.get(key, 'not set')}"
    for event in found.after_edit:
        yield "after_edit", described(event)
    for event in found.gone:
        yield "improved", described(event)
