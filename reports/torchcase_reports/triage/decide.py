"""Triage from end to end."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import get_args

from torchcase_reports.formats.results import FAILED, PASSED, SKIPPED
from torchcase_reports.settings.report import Unstable
from torchcase_reports.triage.baseline import Baseline
from torchcase_reports.triage.changes import find_changes, torch_changes
from torchcase_reports.triage.classify import Rules
from torchcase_reports.triage.flakiness import Flakiness
from torchcase_reports.triage.gaps import find_gaps
from torchcase_reports.triage.inputs import Run, UnstableIssue
from torchcase_reports.triage.outcomes import job_outcome
from torchcase_reports.triage.record import Aside, Class, Counts, Gap, Outcome, Triage
from torchcase_reports.triage.snapshot import CommitState, failed, key

_NONE_LISTED = Unstable()


def triage(
    head: Run,
    baseline: Run | None = None,
    history: Sequence[Run] = (),
    *,
    unstable: Unstable = _NONE_LISTED,
    issues: Sequence[UnstableIssue] = (),
) -> Triage:
    now = CommitState(head)
    before = Baseline(baseline) if baseline and baseline.jobs else None
    suspects = {key(outcome) for outcome in now.outcomes if outcome.failed_attempts}
    trunk = [baseline, *history] if baseline else history
    allowed_to_fail = {job.name for job in now.jobs if job.allowed_to_fail}
    rules = Rules(before, Flakiness(trunk, suspects), unstable, issues, allowed_to_fail)

    failures = [failure for outcome in now.outcomes if (failure := rules.classify(outcome))]
    failures += map(rules.classify_job, _failed_jobs(now))
    not_awaited = _not_awaited(now, rules)
    found = find_gaps(now, not_awaited)
    gaps = []
    for gap in (gap for gap in found if gap.name not in not_awaited):
        as_job = job_outcome(gap.name, gap.url, gap.kind, gap.reason)
        if gap.blocks and (excused := rules.listed_unstable(as_job)):
            failures.append(excused)
        else:
            gaps.append(gap)
    if not gaps and not any(failure.blocks for failure in failures):
        gaps += _hollow(now, rules)

    order = get_args(Class)
    failures.sort(key=lambda one: (order.index(one.class_), one.outcome.test, one.outcome.label))
    is_whole = not found and not any(job.state == "failed" and not job.files for job in now.jobs)
    return Triage(
        counts=_count(now.outcomes),
        failures=tuple(failures),
        gaps=tuple(gaps),
        changes=tuple(find_changes(now, before, head_is_whole=is_whole)) if before else (),
        torch_changes=tuple(torch_changes(now, before)) if before else (),
        outcomes=tuple(now.outcomes),
        environments=tuple(dict.fromkeys(one for _, file in now.results for one in file.environments)),
        commit=now.commit,
        url=head.url,
        compared=before is not None,
        baseline_commit=before.commit if before else "",
        baseline_url=before.run.url if before else "",
        built_on=next((file.base_commit for _, file in now.results if file.base_commit), ""),
        asides=(*not_awaited.values(), *_deselected(now)),
        tests_without_site=_without_site(now),
    )


def _not_awaited(now: CommitState, rules: Rules) -> dict[str, Aside]:
    """The unstable jobs that are still running, unless no other job is and no test has run."""
    pending = [job.name for job in now.jobs if job.state == "pending"]
    unstable = {
        name: Aside("not_awaited", name, url=listed.url)
        for name in pending
        if (listed := rules.listed_unstable(job_outcome(name)))
    }
    return {} if now.nothing_ran and len(unstable) == len(pending) else unstable


def _without_site(now: CommitState) -> int:
    """Shards add up. Other jobs ran the same tests."""
    by_shard: dict[int, int] = {}
    for _, file in now.results:
        index = file.shard.index if file.shard else 1
        by_shard[index] = max(by_shard.get(index, 0), file.tests_without_site)
    return sum(by_shard.values())


def _deselected(now: CommitState) -> list[Aside]:
    """Each shard lists them all, and another job may have run them."""
    cells = {(cell.id, cell.label): file.deselected_by for _, file in now.results for cell in file.deselected}
    return [
        Aside("deselected", cell[0], options) for cell, options in cells.items() if cell not in now.by_key
    ]


def _failed_jobs(now: CommitState) -> Iterator[Outcome]:
    """Those that no failing test accounts for: a build, a lint, or a step after the tests."""
    accounted = {one.job for one in now.outcomes if failed(one) or (one.cell and one.cell.fails_run)}
    for job in now.jobs:
        if job.state == "failed" and not (job.files and job.name in accounted):
            said = "failed, though none of its tests did" if job.files else "failed, and left no test results"
            yield job_outcome(job.name, job.url, "job", f"{said} ({job.reason})" if job.reason else said)


def _hollow(now: CommitState, rules: Rules) -> list[Gap]:
    """A run that would be green only because its tests did not run."""
    if now.nothing_ran:
        return [Gap("nothing_ran", reason="every test was skipped or unsupported" if now.outcomes else "")]
    return [
        Gap("incomplete", source.job, "pytest ran no test after a collection error", source.url)
        for source, file in now.junit
        if file.failed_to_collect and not rules.listed_unstable(job_outcome(source.job))
    ]


def _count(outcomes: list[Outcome]) -> Counts:
    verdicts = Counter(outcome.verdict for outcome in outcomes)
    passed, failures, skipped = (sum(verdicts[one] for one in group) for group in (PASSED, FAILED, SKIPPED))
    return Counts(len(outcomes), passed, failures, skipped)
