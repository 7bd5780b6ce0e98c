"""Keeps one issue open while the default branch is red, with what fails and since when."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from datetime import datetime
from functools import cache, partial
from itertools import takewhile

from torchcase_reports.bot.collect import artifacts, jobs
from torchcase_reports.bot.collect.runs import may_have_hung
from torchcase_reports.bot.collect.trunk_runs import TrunkRuns
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.records import WorkflowRun
from torchcase_reports.bot.markers import RedTrunkMarker, RegressionRange, RunRef, digest
from torchcase_reports.bot.trunk_issues import flaky, texts
from torchcase_reports.bot.trunk_issues.own_issues import OwnIssues
from torchcase_reports.formats.results import PASSED
from torchcase_reports.render import wording
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import Run, UnstableIssue
from torchcase_reports.triage.names import job_family
from torchcase_reports.triage.outcomes import job_outcome
from torchcase_reports.triage.record import Outcome, Triage

MAX_LISTED = 30
# Earlier runs to read for a failure's first appearance. After that the issue's marker remembers it.
MAX_SEARCHED = 5
# The most unfinished runs, newer than the last finished one, to read for a failure.
MAX_UNFINISHED = 2


@dataclass(frozen=True)
class TrunkVerdict:
    """What failed and passed in one trunk run, by the key of each test or job."""

    failing: dict[str, Outcome]
    # The torch version on which each passed.
    passing: dict[str, str]


VerdictOf = Callable[[WorkflowRun], TrunkVerdict]


def update_trunk_issues(bot: Bot, since: datetime) -> None:
    """Update the issues for a red trunk and for flaky tests, if a trunk run has changed after `since`."""
    settings = bot.settings
    is_wanted = settings.watch_trunk or settings.disable_flaky
    if not is_wanted or not bot.repo.metadata.has_issues:
        return
    trunk = bot.trunk(bot.repo.metadata.default_branch)
    # A baseline for an earlier commit says nothing of the trunk as it is.
    listed = [
        [run for run in trunk.runs.recent(name) if run.commit == run.head_sha] for name in settings.workflows
    ]
    if not any(run.updated_at >= since for runs in listed for run in runs):
        return
    issues = OwnIssues(bot.repo, bot.issues)
    if settings.watch_trunk:
        _keep_issue(bot, trunk.runs, listed, issues)
    if settings.disable_flaky:
        for runs in filter(None, map(_finished, listed)):
            flaky.update_flaky_issues(trunk, runs, issues)


def _finished(runs: Sequence[WorkflowRun]) -> list[WorkflowRun]:
    return [run for run in runs if run.has_verdict or may_have_hung(run, runs)]


def _keep_issue(bot: Bot, trunk: TrunkRuns, listed: list[list[WorkflowRun]], issues: OwnIssues) -> None:
    """Open, update or close the issue. `listed` has each workflow's runs, the latest first."""
    shown = next((marker for marker in issues.markers() if isinstance(marker, RedTrunkMarker)), None)
    verdict_of = cache(partial(_verdict, bot, trunk, [run for runs in listed for run in _finished(runs)]))
    histories = [runs for runs in (_informative(runs, verdict_of) for runs in listed) if runs]
    latest = [runs[0] for runs in histories]
    # An attempt that is under way counts as none, so that its end is news.
    attempts = tuple((run.id, 0 if run.is_under_way else run.run_attempt) for run in latest)
    is_up_to_date = shown and not _has_news(shown, attempts, listed, histories)
    if not latest or is_up_to_date:
        return
    named: dict[str, Outcome] = {}
    ranges: dict[str, RegressionRange] = {}
    count = 0
    for runs in histories:
        failing = verdict_of(runs[0]).failing
        count += len(failing)
        wanted = dict(list(failing.items())[: MAX_LISTED - len(named)])
        ranges |= _regression_ranges(verdict_of, runs, wanted, shown.ranges if shown else {})
        named |= wanted
    marker = RedTrunkMarker(attempts, ranges)
    if count:
        title = texts.red_title(bot.repo.metadata.default_branch)
        issues.show(marker, title, texts.red_trunk(latest, named, marker, count))
    else:
        issues.close(marker, texts.green_trunk(latest))
    print(f"the trunk at {latest[0].commit[:7]}: {wording.counted(count, 'failure')}")


def _informative(runs: Sequence[WorkflowRun], verdict_of: VerdictOf) -> list[WorkflowRun]:
    """Keep the runs that say how the trunk is. An unfinished one can show it turning red, but not green."""
    finished = _finished(runs)
    unfinished = list(takewhile(lambda run: run not in finished, runs))[:MAX_UNFINISHED]
    if not unfinished:
        return finished
    if finished and verdict_of(finished[0]).failing:
        return finished
    red = next((run for run in unfinished if verdict_of(run).failing), None)
    return [red, *finished] if red else finished


def _has_news(
    shown: RedTrunkMarker,
    attempts: tuple[tuple[int, int], ...],
    listed: list[list[WorkflowRun]],
    histories: list[list[WorkflowRun]],
) -> bool:
    """Says whether the issue would change, given the runs that it already describes."""
    described = {identifier for identifier, _ in shown.runs}
    informative = [run for runs in histories for run in runs]
    for runs in listed:
        # A run that is being repeated has no verdict, and the green one before it is no news.
        if any(run.id in described for run in takewhile(lambda run: run not in informative, runs)):
            return False
    return shown.runs != attempts or any(
        _skipped_over(span, runs) for span in shown.ranges.values() for runs in histories
    )


def _skipped_over(span: RegressionRange, runs: Sequence[WorkflowRun]) -> list[WorkflowRun]:
    """Find the runs inside a range. Runs end out of order, so these may have had no verdict before."""
    good, bad = span.last_good, span.first_bad
    if good is None or all(run.id != bad.run for run in runs):
        return []
    return [run for run in runs if good.run < run.id < bad.run]


def _regression_ranges(
    verdict_of: VerdictOf,
    runs: Sequence[WorkflowRun],
    failing: dict[str, Outcome],
    known: dict[str, RegressionRange],
) -> dict[str, RegressionRange]:
    """Find when each failure began, going back through `runs` from what the issue already knows."""
    ranges = {}
    for key, outcome in failing.items():
        span = known.get(key) or RegressionRange(_run_ref(runs[0], outcome.torch))
        earlier = _skipped_over(span, runs) if key in known else runs[1:]
        for run in earlier[:MAX_SEARCHED]:
            verdict = verdict_of(run)
            if key in verdict.failing:
                span = RegressionRange(_run_ref(run, verdict.failing[key].torch), span.last_good)
            elif key in verdict.passing:
                span = RegressionRange(span.first_bad, _run_ref(run, verdict.passing[key]))
                break
        ranges[key] = span
    return ranges


def _verdict(bot: Bot, trunk: TrunkRuns, finished: Sequence[WorkflowRun], run: WorkflowRun) -> TrunkVerdict:
    if any(upload.expired for upload in trunk.uploads(run)):
        found = jobs.jobs_without_results(bot.repo, run)
    else:
        reader = artifacts.ArtifactReader(bot.repo, run.commit)
        found = jobs.jobs_with_results(bot.repo, run, reader, {}, run.file == bot.settings.workflows[0])
    counted, _ = jobs.counted_and_ignored(found, bot.settings)
    ran = Run(tuple(job for job in counted if not (job.skipped or job.may_be_allowed)), run.commit)

    def decide(issues: Sequence[UnstableIssue]) -> Triage:
        return triage(ran, unstable=bot.report_settings.unstable, issues=issues)

    result = decide(bot.issues.excusing(decide, is_barred=lambda issue: False))
    failures = [one.outcome for one in result.failures if one.blocks and one.outcome.verdict != "flaky"]
    has_files = any(job.files for job in ran.jobs)
    gaps = [gap for gap in result.gaps if gap.kind != "nothing_ran" or has_files] if run in finished else []
    for gap in gaps:
        failures.append(job_outcome(gap.name or run.title, gap.url, gap.kind, wording.gap_reason(gap)))
    failing = {_key(one.job, one.test, one.label): one for one in failures}
    passing = {_key(job.name, job.name): "" for job in ran.jobs if job.state == "finished" or job.files}
    passing |= {
        _key(one.job, one.test, one.label): one.torch for one in result.outcomes if one.verdict in PASSED
    }
    return TrunkVerdict(failing, {key: torch for key, torch in passing.items() if key not in failing})


def _key(job: str, test: str, label: str = "") -> str:
    return digest(job_family(job), test, label)


def _run_ref(run: WorkflowRun, torch: str) -> RunRef:
    return RunRef(run.id, run.commit, torch[:40])
