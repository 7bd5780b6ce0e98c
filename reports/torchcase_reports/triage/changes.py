"""Finds what differs from the baseline without failing.

That is what was fixed, and what could turn a run green unnoticed: tests that were removed or skipped,
failures that were declared known, and checks that were switched off.
"""

from collections.abc import Iterator

from torchcase_reports.formats.fingerprint import fingerprint_of, is_same, is_worse, limits_of
from torchcase_reports.formats.results import SKIPPED, UNCHECKED, Cell, Finding
from torchcase_reports.triage.baseline import Baseline
from torchcase_reports.triage.commit_state import CommitState, failed, key
from torchcase_reports.triage.names import same_family
from torchcase_reports.triage.record import Change, Outcome, TorchChange


def find_changes(head: CommitState, baseline: Baseline, *, head_is_whole: bool) -> list[Change]:
    changes = [
        change
        for outcome in head.outcomes
        if (before := baseline.counterparts(outcome))
        for change in _changed(outcome, before)
    ]
    return changes + list(_gone(head, baseline, head_is_whole))


def torch_changes(head: CommitState, baseline: CommitState) -> list[TorchChange]:
    return [
        TorchChange(label, ", ".join(sorted(before)), ", ".join(sorted(now)))
        for label, now in sorted(head.torch_versions.items())
        if (before := baseline.torch_versions.get(label)) and not now <= before
    ]


def _changed(outcome: Outcome, before: list[Outcome]) -> Iterator[Change]:
    cell, earlier = outcome.cell, before[0].cell
    verdicts = {other.verdict for other in before}
    ignored = set(cell.ignored) - set(earlier.ignored) if cell and earlier else set()
    has_turned_green = outcome.verdict in ("pass", "fixed") and verdicts <= {"fail", "error", "known"}
    if ignored:
        yield Change("ignored", outcome, ", ".join(sorted(ignored)))
    elif has_turned_green and _compared_what_was_wrong(cell, earlier):
        yield Change("fixed", outcome)
    if cell and outcome.verdict == "known":
        known = [one for other in before for one in _known_findings(other)]
        added = [one for one in cell.findings if not any(_was_known(one, other) for other in known)]
        if added or "known" not in verdicts:
            yield Change("marked_known", outcome, "; ".join(f"{one.check}: {one.message}" for one in added))
    # A cell that lacks its reference or a working machine already shows as a failure.
    is_already_reported = failed(outcome) or (cell and cell.no_reference)
    is_newly_skipped = outcome.verdict in SKIPPED and "skipped" not in verdicts
    if is_newly_skipped and not is_already_reported:
        yield Change("skipped", outcome, outcome.reason)


def _compared_what_was_wrong(cell: Cell | None, earlier: Cell | None) -> bool:
    """Says whether it compared the values that were wrong."""
    if not (cell and earlier):
        return True
    if any(one.check == UNCHECKED and not one.places for one in cell.not_compared) and earlier.findings:
        return False
    return not any(
        (one.check == found.check and found.place in one.places) or 0 < one.from_call <= found.call
        for one in cell.not_compared
        for found in earlier.findings
    )


def _was_known(finding: Finding, known: Finding) -> bool:
    now, before = fingerprint_of(finding), fingerprint_of(known)
    # An entry quotes the symptom to the letter, so one with another name in it is another entry.
    is_one_entry = now.symptom == before.symptom and is_same(now, before, "symptom")
    return is_one_entry and not is_worse(now, limits_of(before))


def _known_findings(outcome: Outcome) -> list[Finding]:
    findings = outcome.cell.findings if outcome.cell else ()
    return [finding for finding in findings if finding.known or outcome.verdict == "known"]


def _gone(head: CommitState, baseline: Baseline, head_is_whole: bool) -> Iterator[Change]:
    """Find the tests that only the baseline has. Until all results are in, only `cases` can tell."""
    jobs = {source.job for source, _ in head.junit}
    has_all_junit_tests = head_is_whole and not head.failed_to_collect
    knows_all_cases = head.results and (head.listed_cases or head_is_whole)
    cases = head.listed_cases | {case for case, _ in head.cases_run}
    for outcome, *_ in baseline.by_key.values():
        if key(outcome) in head.by_key:
            continue
        if cell := outcome.cell:
            # A file of tests has a cell of its own only while it cannot be collected.
            if cell.verdict == "error" and any(case.startswith(f"{cell.case}::") for case in cases):
                continue
            if knows_all_cases and cell.case not in cases:
                yield Change("removed", outcome)
            elif head_is_whole and outcome.verdict not in SKIPPED:
                yield Change("dropped", outcome)
        elif has_all_junit_tests and not outcome.test.startswith(head.uncollected):
            if any(finding.check == "collection" for finding in outcome.findings):
                continue
            # A file that was given no job's name may be from any job.
            ran_here = any(same_family(job, outcome.job) for job in jobs)
            yield Change("removed" if ran_here else "dropped", outcome)
