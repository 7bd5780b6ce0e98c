"""Runs triage from end to end: from the runs of a change and of the trunk to one `Triage` record."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from torchcase_reports.formats.results import FAILED, PASSED, SKIPPED
from torchcase_reports.settings.report import ChangedResults, Unstable
from torchcase_reports.triage.baseline import Baseline
from torchcase_reports.triage.changed_results import between_releases
from torchcase_reports.triage.changes import find_changes, torch_changes
from torchcase_reports.triage.classify import Classifier
from torchcase_reports.triage.commit_state import CommitState, failed, key
from torchcase_reports.triage.flakiness import Flakiness
from torchcase_reports.triage.gaps import find_gaps
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.inputs import Run, UnstableIssue
from torchcase_reports.triage.outcomes import job_outcome
from torchcase_reports.triage.record import Class, Counts, Failure, Gap, Notice, Outcome, Triage
from torchcase_reports.triage.regressions import Regressions

_NONE_LISTED = Unstable()


def triage(
    head: Run,
    baseline: Run | None = None,
    history: Sequence[Run] = (),
    *,
    unstable: Unstable = _NONE_LISTED,
    issues: Sequence[UnstableIssue] = (),
    changed_results: ChangedResults = "report",
) -> Triage:
    """Classify the failures of `head`, and find what is missing from it and what changed.

    `history` holds other trunk commits, as evidence of flakiness.
    """
    current = CommitState(head)
    before = Baseline(baseline) if baseline and baseline.jobs else None
    suspects = {key(outcome) for outcome in current.outcomes if outcome.failed_attempts}
    trunk = [baseline, *history] if baseline else history
    allowed_to_fail = {job.name for job in current.jobs if job.allowed_to_fail}
    classifier = Classifier(before, Flakiness(trunk, suspects), unstable, issues, allowed_to_fail)
    regressions = Regressions(current, before) if before else None

    failures = list(_failed_tests(current, classifier, regressions, changed_results))
    failures += map(classifier.classify_job, _failed_jobs(current))
    not_awaited = _not_awaited(current, classifier)
    found = find_gaps(current, not_awaited)
    gaps = []
    for gap in (gap for gap in found if gap.name not in not_awaited):
        as_job = job_outcome(gap.name, gap.url, gap.kind, gap.reason)
        if gap.blocks and (excused := classifier.listed_unstable(as_job)):
            failures.append(excused)
        else:
            gaps.append(gap)
    if not gaps and not any(failure.blocks for failure in failures):
        gaps += _empty_run_gaps(current, classifier)

    order = get_args(Class)
    failures.sort(key=lambda one: (order.index(one.class_), one.outcome.test, one.outcome.label))
    is_whole = not found and not any(job.state == "failed" and not job.files for job in current.jobs)
    changes = find_changes(current, before, head_is_whole=is_whole) if before else []
    return Triage(
        counts=_count(current.outcomes),
        failures=tuple(failures),
        gaps=tuple(gaps),
        changes=(*changes, *(regressions.changes if regressions else ())),
        torch_changes=tuple(torch_changes(current, before)) if before else (),
        outcomes=tuple(current.outcomes),
        environments=tuple(dict.fromkeys(one for _, file in current.results for one in file.environments)),
        commit=current.commit,
        url=head.url,
        compared=before is not None,
        baseline_commit=before.commit if before else "",
        baseline_url=before.run.url if before else "",
        built_on=next((file.base_commit for _, file in current.results if file.base_commit), ""),
        notices=(*not_awaited.values(), *_deselected(current)),
        tests_without_site=_without_site(current),
        changed_results=tuple(regressions.changed_results.values()) if regressions else (),
        release_changes=tuple(between_releases(current.cells)),
    )


def _failed_tests(
    current: CommitState, classifier: Classifier, regressions: Regressions | None, changed: ChangedResults
) -> Iterator[Failure]:
    for outcome in current.outcomes:
        failure = classifier.classify(outcome)
        if regressions:
            new_events = regressions.new_events.get(id(outcome), ())
            blocks = changed == "block" and id(outcome) in regressions.changed_results
            failure = classifier.with_regressions(outcome, failure, new_events, blocks)
        if failure:
            yield failure


def _not_awaited(current: CommitState, classifier: Classifier) -> dict[str, Notice]:
    """Find the unstable jobs that are still running, unless no other job is and no test has run."""
    pending = [job.name for job in current.jobs if job.state == "pending"]
    unstable = {
        name: Notice("not_awaited", name, url=listed.url)
        for name in pending
        if (listed := classifier.listed_unstable(job_outcome(name)))
    }
    return {} if current.nothing_ran and len(unstable) == len(pending) else unstable


def _without_site(current: CommitState) -> int:
    """Count the tests that never called the compiler. Shards add up, but other jobs ran the same tests."""
    files = (file for _, file in current.results)
    by_shard = grouped((file.shard.index if file.shard else 1, file.tests_without_site) for file in files)
    return sum(map(max, by_shard.values()))


def _deselected(current: CommitState) -> list[Notice]:
    """List the cells that the project's pytest options left out, and that no other job ran."""
    cells = {
        (cell.id, cell.label): file.deselected_by for _, file in current.results for cell in file.deselected
    }
    return [
        Notice("deselected", cell[0], options)
        for cell, options in cells.items()
        if cell not in current.by_key
    ]


def _failed_jobs(current: CommitState) -> Iterator[Outcome]:
    """Find the failed jobs that no failing test explains: a build, a lint, or a step after the tests."""
    accounted = {one.job for one in current.outcomes if failed(one) or (one.cell and one.cell.fails_run)}
    for job in current.jobs:
        is_explained = job.files and job.name in accounted
        if job.state == "failed" and not is_explained:
            said = "failed, though none of its tests did" if job.files else "failed, and left no test results"
            yield job_outcome(job.name, job.url, "job", f"{said} ({job.reason})" if job.reason else said)


def _empty_run_gaps(current: CommitState, classifier: Classifier) -> list[Gap]:
    """Block a run that would be green only because its tests did not run."""
    if current.nothing_ran:
        return [
            Gap("nothing_ran", reason="every test was skipped or unsupported" if current.outcomes else "")
        ]
    return [
        Gap("incomplete", source.job, "pytest ran no test after a collection error", source.url)
        for source, file in current.junit
        if file.failed_to_collect and not classifier.listed_unstable(job_outcome(source.job))
    ]


def _count(outcomes: list[Outcome]) -> Counts:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    passed, failures, skipped = (sum(verdicts[one] for one in group) for group in (PASSED, FAILED, SKIPPED))
    return Counts(len(outcomes), passed, failures, skipped)
