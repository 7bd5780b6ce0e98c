"""Groups a triage into the sections and the grid of the comment. The template decides how much is shown."""

from collections import defaultdict
from collections.abc import Iterable, Iterator

from msgspec import Struct
from msgspec.structs import replace

from torchcase_reports.formats.results import SKIPPED, Cell
from torchcase_reports.render import result_text, wording
from torchcase_reports.triage.changed_results import ChangedResult
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.record import BLOCKING, Failure, Outcome, Triage
from torchcase_reports.triage.symptoms import cause

_MAX_MODES = 12
_NEWS = ("changed_results", "release_changes", "budgeted", "baseline_broken", "wrong_before_rerun")
_MARKS = {"new": "❌ new", "unclassified": "❌ unclassified", "broken_trunk": "broken trunk", "pass": "✅"}


class FailureSection(Struct, frozen=True):
    """The failures of one class, such as NEW FAILURE."""

    kind: str
    title: str
    meaning: str
    blocks: bool
    count: int
    # Each group has the same evidence and symptoms. The largest is first.
    causes: list[list[Failure]]


class Note(Struct, frozen=True):
    """One entry of a section: a text, and the tests or jobs that it applies to."""

    text: str
    names: list[str]
    url: str = ""


class NoteSection(Struct, frozen=True):
    """A section about something other than failures, such as MISSING JOB or KNOWN BUGS."""

    kind: str
    title: str
    meaning: str
    count: int
    notes: list[Note]
    blocks: bool = False

    @property
    def is_news(self) -> bool:
        """Says whether a reviewer should see it without a click."""
        return self.kind in _NEWS


class GridRow(Struct, frozen=True):
    case: str
    device: str
    place: str
    marks: list[str]


class Grid(Struct, frozen=True):
    """The table of failing cases. Each row has a mark for each mode."""

    modes: list[str]
    rows: list[GridRow]


def sections(triage: Triage) -> list[FailureSection]:
    found = []
    # Changed results have a section of their own, also where they block.
    shown = (failure for failure in triage.failures if not failure.is_changed_result)
    for class_, failures in grouped((failure.class_, failure) for failure in shown).items():
        title, meaning = wording.CLASSES[class_]
        title += "S" if class_ == "new" and len(failures) > 1 else ""
        parts = (part for failure in failures for part in _by_new_event(failure))
        groups = grouped(((_evidence_key(one), cause(one)), one) for one in parts)
        causes = sorted(groups.values(), key=len, reverse=True)
        found.append(FailureSection(class_, title, meaning, class_ in BLOCKING, len(failures), causes))
    return found


def _by_new_event(failure: Failure) -> Iterator[Failure]:
    """Split off each new graph break or recompile, so that it is one entry however many tests it is in."""
    if not (failure.blocks and failure.new_events):
        yield failure
        return
    if failure.evidence != "worse_graphs":
        yield replace(failure, new_events=())
    for event in {event.symptom: event for event in failure.new_events}.values():
        yield replace(failure, evidence="worse_graphs", new_events=(event,), baseline_findings=())


def _evidence_key(failure: Failure) -> str:
    """Say which failures can share a link: each issue keeps its own, and a baseline's shards share one."""
    return failure.url if failure.evidence == "unstable_issue" else wording.evidence(failure)


def gaps(triage: Triage) -> list[NoteSection]:
    """Return a section for each kind of job or result that is missing or still to come."""
    found = []
    for kind, heading in wording.GAPS.items():
        if group := [gap for gap in triage.gaps if gap.kind == kind]:
            entries = [
                Note(wording.gap_reason(gap), [gap.name] if gap.name else [], gap.url) for gap in group
            ]
            found.append(NoteSection(kind, *heading, len(group), entries, group[0].blocks))
    return found


def notes(triage: Triage) -> list[NoteSection]:
    """Return the sections on what changed without failing, and on what a green run should not hide."""
    items: dict[str, list[tuple[str, Outcome]]] = defaultdict(list)
    for change in triage.changes:
        items[change.kind].append((change.detail, change.outcome))
    for outcome in triage.outcomes:
        if cell := outcome.cell:
            items["warnings"] += [(warning, outcome) for warning in cell.warnings]
            if cell.is_sampled:
                items["sampled"].append((f"{cell.calls_compared:,} of {cell.calls_made:,} calls", outcome))
            if cell.verdict == "known":
                items["known"].append((", ".join(cell.issues), outcome))
        if outcome.verdict in SKIPPED:
            kind = "unsupported" if outcome.verdict == "unsupported" else "not_run"
            items[kind].append((outcome.reason or "no reason given", outcome))
    found = {kind: _by_test(kind, pairs) for kind, pairs in items.items() if pairs}
    named = grouped((notice.kind, (notice.detail, notice.name)) for notice in triage.notices)
    for kind, names in (*named.items(), ("ran_nowhere", _ran_nowhere(triage))):
        if names:
            found[kind] = NoteSection(kind, *wording.NOTES[kind], len(names), _by_text(names))
    found |= {section.kind: section for section in _changed_results(triage)}
    return [found[kind] for kind in wording.NOTES if kind in found]


def _changed_results(triage: Triage) -> Iterator[NoteSection]:
    """Yield the sections that give, for each program, the first of its values that changed."""
    has_labels = len({result.after.label for result in triage.changed_results}) > 1

    def name(result: ChangedResult) -> str:
        return f"{result.test} ({result.after.label})" if has_labels else result.test

    if results := triage.changed_results:
        entries = _by_text((_first_change(result), name(result)) for result in results)
        title, meaning = wording.NOTES["changed_results"]
        blocks = any(failure.is_changed_result for failure in triage.failures)
        meaning = f"blocking, since {meaning}" if blocks else meaning
        yield NoteSection("changed_results", title, meaning, len(results), entries, blocks)
    if results := triage.release_changes:
        entries = _by_text(
            (f"{result_text.releases(one)}: {_first_change(one)}", one.test) for one in results
        )
        yield NoteSection("release_changes", *wording.NOTES["release_changes"], len(results), entries)


def _first_change(result: ChangedResult) -> str:
    first, *others = result.values
    return result_text.sentence(first) + (
        f"; and {wording.counted(len(others), 'more value')}" if others else ""
    )


def _ran_nowhere(triage: Triage) -> list[tuple[str, str]]:
    """List the reason and the name of each case that no cell ran. Among many skips it would go unseen."""
    # A job that is still to come may run it.
    if any(not gap.blocks and gap.kind != "awaiting_baseline" for gap in triage.gaps):
        return []
    cells = [outcome.cell for outcome in triage.outcomes if outcome.cell]
    # Each case gets its first reason. A device that is absent for every case says the least.
    reasons = {cell.program: "the run ended first" for gap in triage.gaps for cell in gap.cells}
    for cell in sorted(cells, key=lambda cell: (cell.verdict != "skipped", cell.device != "cpu")):
        reasons.setdefault(cell.program, cell.reason or "no reason given")
    ran = {cell.program for cell in cells if cell.verdict not in SKIPPED}
    return [(reason, case) for case, reason in reasons.items() if case not in ran]


def _by_text(named: Iterable[tuple[str, str]]) -> list[Note]:
    return [Note(text, names) for text, names in grouped(named).items()]


def _by_test(kind: str, items: list[tuple[str, Outcome]]) -> NoteSection:
    """Make a section from texts about tests, with the text that most tests share first."""
    has_labels = len({outcome.label for _, outcome in items if outcome.cell}) > 1
    entries = _by_text(
        (text, f"{one.test} ({one.label})" if has_labels and one.cell else one.test) for text, one in items
    )
    entries.sort(key=lambda note: len(note.names), reverse=True)
    return NoteSection(kind, *wording.NOTES[kind], len({id(outcome) for _, outcome in items}), entries)


def grid(triage: Triage) -> Grid:
    """Tabulate the failing cases, blocking ones first, with every mode that they ran in."""
    failures = [failure for failure in triage.failures if not failure.is_changed_result]
    failing = [failure.outcome.cell for failure in failures if failure.outcome.cell]
    if not failing:
        return Grid([], [])
    classes = {id(failure.outcome): failure.class_ for failure in failures}
    marks: dict[tuple[str, ...], dict[str, str]] = {_row_key(cell): {} for cell in failing}
    for outcome in sorted(triage.outcomes, key=lambda one: _severity(classes.get(id(one)))):
        if outcome.cell and _row_key(outcome.cell) in marks:
            state = classes.get(id(outcome), outcome.verdict)
            marks[_row_key(outcome.cell)][outcome.cell.mode] = _MARKS.get(state, state)
    modes = [cell.mode for cell in failing] + [mode for row in marks.values() for mode in row]
    modes = sorted(list(dict.fromkeys(modes))[:_MAX_MODES], key=wording.mode_order)
    has_environments = len({(cell.label, cell.torch) for cell in failing}) > 1
    rows = []
    for (case, device, label, torch), row in marks.items():
        place = wording.environment(label, torch) if has_environments else ""
        rows.append(GridRow(case, device, place, [row.get(mode, "") for mode in modes]))
    return Grid(modes, rows)


def _row_key(cell: Cell) -> tuple[str, ...]:
    return cell.program, cell.device, cell.label, cell.torch


def _severity(class_: str | None) -> tuple[bool, bool]:
    """Order outcomes so that, where two jobs ran one cell, the grid shows the worse."""
    return class_ in BLOCKING, class_ is not None
