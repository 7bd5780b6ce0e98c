"""Arranges a triage for the comment's template. How much of it is shown is the template's business."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Iterator
from typing import TypeVar

from msgspec import Struct

from torchcase_reports.formats.locate_command import locate_command
from torchcase_reports.formats.results import SKIPPED
from torchcase_reports.render import wording
from torchcase_reports.triage.record import BLOCKING, Failure, Outcome, Triage
from torchcase_reports.triage.symptoms import cause

K = TypeVar("K", bound=Hashable)
V = TypeVar("V")
_MAX_MODES = 12
_MARKS = {"new": "❌ new", "unclassified": "❌ unclassified", "broken_trunk": "broken trunk", "pass": "✅"}


class Test(Struct, frozen=True):
    name: str
    place: str
    url: str


class Cause(Struct, frozen=True):
    """Failures with the same class, evidence and symptoms. The rest describes the first of them."""

    tests: list[Test]
    symptoms: list[str]
    stage: str
    rerun: str
    locate: str
    evidence: str
    evidence_url: str
    baseline_symptom: str


class Section(Struct, frozen=True):
    kind: str
    title: str
    meaning: str
    blocks: bool
    count: int
    causes: list[Cause]


class Note(Struct, frozen=True):
    text: str
    names: list[str]
    url: str = ""


class Notes(Struct, frozen=True):
    kind: str
    title: str
    meaning: str
    count: int
    notes: list[Note]
    blocks: bool = False


class GridRow(Struct, frozen=True):
    case: str
    device: str
    place: str
    marks: list[str]


class Grid(Struct, frozen=True):
    modes: list[str]
    rows: list[GridRow]


def sections(triage: Triage) -> list[Section]:
    found = []
    for class_, failures in _grouped((failure.class_, failure) for failure in triage.failures).items():
        title = wording.CLASSES[class_] + ("S" if class_ == "new" and len(failures) > 1 else "")
        meaning = wording.MEANINGS[class_]
        found.append(Section(class_, title, meaning, class_ in BLOCKING, len(failures), _causes(failures)))
    return found


def _causes(failures: list[Failure]) -> list[Cause]:
    groups = _grouped(((_excuse(one), cause(one.outcome)), one) for one in failures)
    return [_cause(group) for group in sorted(groups.values(), key=len, reverse=True)]


def _excuse(failure: Failure) -> str:
    """Each issue keeps its own link; the shards of one baseline share theirs."""
    return failure.url if failure.evidence == "unstable_issue" else wording.evidence(failure)


def _cause(failures: list[Failure]) -> Cause:
    first = failures[0]
    outcome = first.outcome
    return Cause(
        tests=[Test(one.outcome.test, wording.place(one.outcome), one.outcome.url) for one in failures],
        symptoms=[wording.symptom(finding) for finding in outcome.findings],
        stage=wording.first_stage(outcome),
        rerun=wording.rerun(outcome),
        locate=locate_command(outcome.cell) if outcome.cell else "",
        evidence=wording.evidence(first),
        evidence_url=first.url,
        baseline_symptom=next(map(wording.symptom, first.baseline_findings), ""),
    )


def gaps(triage: Triage) -> list[Notes]:
    groups = _grouped((gap.kind, gap) for gap in triage.gaps)
    return [
        Notes(
            kind,
            title,
            wording.MEANINGS[kind],
            len(groups[kind]),
            [Note(wording.gap_reason(gap), [gap.name] if gap.name else [], gap.url) for gap in groups[kind]],
            groups[kind][0].blocks,
        )
        for kind, title in wording.GAPS.items()
        if kind in groups
    ]


def notes(triage: Triage) -> list[Notes]:
    """What changed without failing, then what a green run should not hide."""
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
    listed = (_notes(kind, items[kind]) for kind in wording.NOTES if items[kind])
    return [*_asides(triage), *_ran_nowhere(triage), *listed]


def _ran_nowhere(triage: Triage) -> Iterator[Notes]:
    """Among the many cells that lack a device, a case that was not tested at all would go unseen."""
    # A job that is still to come may run it.
    if any(not gap.blocks and gap.kind != "awaiting_baseline" for gap in triage.gaps):
        return
    cells = [outcome.cell for outcome in triage.outcomes if outcome.cell]
    # Each case gets its first reason. A device that is absent for every case says the least.
    reasons = {cell.program: "the run ended first" for gap in triage.gaps for cell in gap.cells}
    for cell in sorted(cells, key=lambda cell: (cell.verdict != "skipped", cell.device != "cpu")):
        reasons.setdefault(cell.program, cell.reason or "no reason given")
    ran = {cell.program for cell in cells if cell.verdict not in SKIPPED}
    idle = [(reason, case) for case, reason in reasons.items() if case not in ran]
    if idle:
        kind, found = "ran_nowhere", [Note(*group) for group in _grouped(idle).items()]
        yield Notes(kind, wording.NOTES[kind], wording.MEANINGS[kind], len(idle), found)


def _asides(triage: Triage) -> Iterator[Notes]:
    for kind, title in wording.ASIDES.items():
        if found := [aside for aside in triage.asides if aside.kind == kind]:
            groups = _grouped((aside.detail, aside.name) for aside in found)
            yield Notes(kind, title, wording.MEANINGS[kind], len(found), [Note(*g) for g in groups.items()])


def _notes(kind: str, items: list[tuple[str, Outcome]]) -> Notes:
    several = len({outcome.label for _, outcome in items if outcome.cell}) > 1
    groups = _grouped(
        (text, f"{outcome.test} ({outcome.label})" if several and outcome.cell else outcome.test)
        for text, outcome in items
    )
    ordered = sorted(groups.items(), key=lambda group: len(group[1]), reverse=True)
    count = len({id(outcome) for _, outcome in items})
    return Notes(
        kind, wording.NOTES[kind], wording.MEANINGS[kind], count, [Note(*group) for group in ordered]
    )


def grid(triage: Triage) -> Grid:
    """The failing cases, blocking ones first, with every mode that they ran in."""
    classes = {id(failure.outcome): failure.class_ for failure in triage.failures}
    rows: dict[tuple[str, str, str, str], dict[str, str]] = {}
    failing_modes: dict[str, None] = {}
    for failure in triage.failures:
        if cell := failure.outcome.cell:
            rows.setdefault((cell.program, cell.device, cell.label, cell.torch), {})
            failing_modes[cell.mode] = None
    for outcome in sorted(triage.outcomes, key=lambda one: _severity(classes.get(id(one)))) if rows else ():
        if (cell := outcome.cell) and (
            row := rows.get((cell.program, cell.device, cell.label, cell.torch))
        ) is not None:
            state = classes.get(id(outcome), outcome.verdict)
            row[cell.mode] = _MARKS.get(state, state)
    modes = list({**failing_modes, **{mode: None for row in rows.values() for mode in row}})[:_MAX_MODES]
    modes.sort(key=wording.mode_order)
    several = len({row[2:] for row in rows}) > 1
    return Grid(
        modes,
        [
            GridRow(
                case,
                device,
                wording.environment(label, torch) if several else "",
                [row.get(mode, "") for mode in modes],
            )
            for (case, device, label, torch), row in rows.items()
        ],
    )


def _severity(class_: str | None) -> tuple[bool, bool]:
    """Where two jobs ran one cell, the grid shows the worse."""
    return class_ in BLOCKING, class_ is not None


def _grouped(pairs: Iterable[tuple[K, V]]) -> dict[K, list[V]]:
    groups = defaultdict(list)
    for key, value in pairs:
        groups[key].append(value)
    return dict(groups)
