"""Turns a triage into the data inside `report.html`. The page's script only draws and filters that."""

from msgspec import Struct, field
from msgspec.structs import replace

from torchcase_reports.formats.results import FAILED, PASSED, SKIPPED, Cell, Environment, Finding, PlannedCell
from torchcase_reports.render import comment_view, wording
from torchcase_reports.render.history_text import HistoryRow, history_rows
from torchcase_reports.triage.history import histories, release_order
from torchcase_reports.triage.record import Class, Failure, Gap, Outcome, Triage

# Stands where a verdict would, for a test that was planned and has none.
_NEVER_RAN = "never ran"
_TOTALS = {"passed": PASSED, "failed": FAILED, "skipped": SKIPPED}
# A label, a torch version and a device.
_PlatformKey = tuple[str, str, str]


class Platform(Struct, frozen=True):
    """The environment and device on which cells ran. In the grid, a case has one line for each."""

    environment: str
    device: str


class PageFailure(Struct, frozen=True, omit_defaults=True):
    class_: Class = field(name="class")
    blocks: bool
    symptoms: list[str]
    stage: str
    place: str
    evidence: str
    evidence_url: str = ""
    baseline_findings: tuple[Finding, ...] = ()
    new_events: tuple[Finding, ...] = ()


class PageTest(Struct, frozen=True, omit_defaults=True, gc=False):
    """One test as the page lists it: a cell, a JUnit test or a failed job."""

    id: str
    verdict: str
    job: str = ""
    url: str = ""
    failure: PageFailure | None = None
    cell: Cell | PlannedCell | None = None
    # The cell's index in the page's `platforms`.
    platform: int | None = None
    # These three are empty where `cell` holds them.
    findings: tuple[Finding, ...] = ()
    reason: str = ""
    rerun: str = ""


class PageGap(Struct, frozen=True):
    """A job, shard or run that is missing or still to come, as the page lists it."""

    title: str
    meaning: str
    name: str
    reason: str
    url: str
    tests: tuple[str, ...]
    blocks: bool


class PageView(Struct, frozen=True):
    """All the data that the page's script is given."""

    # Blocking failures, other failures, tests that never ran, the rest.
    # Where two tests share a link, the first keeps it.
    tests: list[PageTest]
    platforms: list[Platform]
    modes: list[str]
    classes: dict[Class, str]
    # The words for each stage that a finding names.
    stages: dict[str, str]
    # For each verdict, the word under which the totals count it.
    totalled_as: dict[str, str]
    gaps: list[PageGap]
    notes: list[comment_view.NoteSection]
    # The kinds of note that start open.
    open_notes: list[str]
    history: list[HistoryRow]
    environments: tuple[Environment, ...]


def page_view(triage: Triage) -> PageView:
    cells = [outcome.cell for outcome in triage.outcomes if outcome.cell]
    versions = _torch_versions(triage, cells)
    planned = {
        cell: (cell.label, versions.get(cell.label, ""), cell.device)
        for gap in triage.gaps
        for cell in gap.cells
    }
    keys = {_platform_key(cell) for cell in cells} | set(planned.values())
    platforms = {key: number for number, key in enumerate(sorted(keys, key=_platform_order))}

    failing = {id(failure.outcome) for failure in triage.failures}
    tests = [_test(failure.outcome, platforms, _failure(failure)) for failure in triage.failures]
    for gap in triage.gaps:
        tests += [_never_ran(gap, cell, platforms[planned[cell]]) for cell in gap.cells]
    tests += [_test(outcome, platforms) for outcome in triage.outcomes if id(outcome) not in failing]
    modes = {cell.mode for cell in cells} | {cell.mode for cell in planned}
    notes = comment_view.notes(triage)
    return PageView(
        tests=tests,
        platforms=[Platform(wording.environment(label, torch), device) for label, torch, device in platforms],
        modes=sorted(modes, key=wording.mode_order),
        classes={class_: heading.title for class_, heading in wording.CLASSES.items()},
        stages={name: wording.stage(name) for name in _stages(triage, cells)},
        totalled_as={verdict: word for word, verdicts in _TOTALS.items() for verdict in sorted(verdicts)},
        gaps=[_gap(gap) for gap in sorted(triage.gaps, key=lambda gap: not gap.blocks)],
        notes=notes,
        open_notes=[section.kind for section in notes if section.is_news],
        history=_history(triage, cells),
        environments=triage.environments,
    )


def _stages(triage: Triage, cells: list[Cell]) -> list[str]:
    shown = [cell.findings for cell in cells] + [one.findings for cell in cells for one in cell.attempts]
    shown += [failure.baseline_findings for failure in triage.failures]
    return sorted({finding.stage for findings in shown for finding in findings})


def _history(triage: Triage, cells: list[Cell]) -> list[HistoryRow]:
    """List the rows of release history, those with a blocking failure first: the page draws only a few."""
    blocking = {
        (cell.program, cell.mode, cell.device)
        for failure in triage.failures
        if failure.blocks and (cell := failure.outcome.cell)
    }

    def blocks(row: HistoryRow) -> bool:
        return any((row.case, mode, row.device) in blocking for mode in row.modes)

    return sorted(history_rows(histories(cells)), key=blocks, reverse=True)


def _platform_key(cell: Cell) -> _PlatformKey:
    return cell.label, cell.torch, cell.device


def _platform_order(key: _PlatformKey) -> tuple[object, ...]:
    label, torch, device = key
    return release_order(torch), label, device


def _test(
    outcome: Outcome, platforms: dict[_PlatformKey, int], failure: PageFailure | None = None
) -> PageTest:
    shared = outcome.test, outcome.verdict, outcome.job, outcome.url, failure
    if cell := outcome.cell:
        rerun = "" if cell.rerun else wording.rerun(outcome)
        shown = replace(cell, sketch=None) if cell.sketch else cell
        return PageTest(*shared, cell=shown, platform=platforms[_platform_key(cell)], rerun=rerun)
    return PageTest(*shared, findings=outcome.findings, reason=outcome.reason)


def _failure(failure: Failure) -> PageFailure:
    return PageFailure(
        class_=failure.class_,
        blocks=failure.blocks,
        symptoms=[wording.symptom(finding) for finding in failure.findings],
        stage=wording.first_stage(failure),
        place=wording.place(failure.outcome),
        evidence=wording.evidence(failure),
        evidence_url=failure.url,
        baseline_findings=failure.baseline_findings,
        new_events=failure.new_events,
    )


def _gap(gap: Gap) -> PageGap:
    return PageGap(*wording.GAPS[gap.kind], gap.name, wording.gap_reason(gap), gap.url, gap.tests, gap.blocks)


def _torch_versions(triage: Triage, cells: list[Cell]) -> dict[str, str]:
    """Map each label to its torch version, since a cell that never ran has none of its own."""
    seen = {cell.label: cell.torch for cell in cells if cell.torch}
    return seen | {environment.label: environment.torch for environment in triage.environments}


def _never_ran(gap: Gap, cell: PlannedCell, platform: int) -> PageTest:
    title, meaning = wording.GAPS[gap.kind]
    reason = f"{title}: {gap.reason or meaning}"
    return PageTest(cell.id, _NEVER_RAN, gap.name, gap.url, cell=cell, platform=platform, reason=reason)
