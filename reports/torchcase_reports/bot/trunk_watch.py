"""Keeps one issue open while the default branch is red, with what fails and since when."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime

from torchcase_reports.bot import artifacts, flaky_watch, issue_texts, jobs
from torchcase_reports.bot.issue_texts import Breakage
from torchcase_reports.bot.markers import Landmark, Onset, RedTrunk, digest
from torchcase_reports.bot.own_issues import OwnIssues
from torchcase_reports.bot.records import WorkflowRun
from torchcase_reports.bot.runs import may_have_hung
from torchcase_reports.bot.trunk_runs import TrunkRuns
from torchcase_reports.bot.visit import Bot
from torchcase_reports.formats.results import PASSED, Finding
from torchcase_reports.render import wording
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import Run, UnstableIssue
from torchcase_reports.triage.names import job_family
from torchcase_reports.triage.record import Gap, Outcome, Triage

MAX_LISTED = 30
# Earlier runs to read for a failure's first appearance. After that the issue's marker remembers it.
MAX_SEARCHED = 5


@dataclass(frozen=True)
class TrunkVerdict:
    """Of one run, by the key of each test or job."""

    failing: dict[str, Outcome]
    # With the torch that it passed on.
    passing: dict[str, str]


def watch_trunk(bot: Bot, since: datetime) -> None:
    """Does nothing unless the trunk's latest run ended after `since`."""
    settings = bot.settings
    if not (settings.watch_trunk or settings.disable_flaky) or not bot.repo.facts.has_issues:
        return
    trunk = bot.inspector.trunk(bot.repo.facts.default_branch)
    listed = (_telling(trunk.runs.recent(workflow)) for workflow in settings.workflows)
    histories = [runs for runs in listed if runs]
    if not any(runs[0].updated_at >= since for runs in histories):
        return
    issues = OwnIssues(bot.repo, bot.inspector.issues)
    if settings.watch_trunk:
        _keep_issue(bot, trunk.runs, histories, issues)
    for runs in histories if settings.disable_flaky else ():
        flaky_watch.watch(trunk, runs, issues)


def _telling(runs: Sequence[WorkflowRun]) -> list[WorkflowRun]:
    """A baseline for an earlier commit says nothing of the trunk as it is."""
    ended = (run for run in runs if run.has_verdict or may_have_hung(run, runs))
    return [run for run in ended if run.commit == run.head_sha]


def _keep_issue(bot: Bot, trunk: TrunkRuns, histories: list[list[WorkflowRun]], issues: OwnIssues) -> None:
    latest = [runs[0] for runs in histories]
    attempts = tuple((run.id, run.run_attempt) for run in latest)
    shown = next((marker for marker in issues.markers() if isinstance(marker, RedTrunk)), None)
    if shown and shown.runs == attempts:
        return
    listed: dict[str, Breakage] = {}
    count = 0
    for runs in histories:
        failing = _verdict(bot, trunk, runs[0]).failing
        count += len(failing)
        wanted = dict(list(failing.items())[: MAX_LISTED - len(listed)])
        onsets = _onsets(bot, trunk, runs, wanted, shown.onsets if shown else {})
        listed |= {key: Breakage(outcome, onsets[key]) for key, outcome in wanted.items()}
    marker = RedTrunk(attempts, {key: breakage.onset for key, breakage in listed.items()})
    if count:
        title = issue_texts.red_title(bot.repo.facts.default_branch)
        issues.show(marker, title, issue_texts.red_trunk(latest, list(listed.values()), count))
    else:
        issues.close(marker, issue_texts.green_trunk(latest))
    print(f"the trunk at {latest[0].commit[:7]}: {wording.counted(count, 'failure')}")


def _onsets(
    bot: Bot,
    trunk: TrunkRuns,
    runs: Sequence[WorkflowRun],
    failing: dict[str, Outcome],
    known: dict[str, Onset],
) -> dict[str, Onset]:
    onsets = {key: known.get(key) or Onset(_landmark(runs[0], one.torch)) for key, one in failing.items()}
    sought = failing.keys() - known.keys()
    for run in runs[1 : 1 + MAX_SEARCHED]:
        if not sought:
            break
        verdict = _verdict(bot, trunk, run)
        for key in sought & verdict.failing.keys():
            onsets[key] = Onset(_landmark(run, verdict.failing[key].torch))
        for key in sought & verdict.passing.keys():
            onsets[key] = Onset(onsets[key].first_bad, _landmark(run, verdict.passing[key]))
        sought -= verdict.passing.keys()
    return onsets


def _verdict(bot: Bot, trunk: TrunkRuns, run: WorkflowRun) -> TrunkVerdict:
    if any(upload.expired for upload in trunk.uploads(run)):
        seen = jobs.jobs_without_results(bot.repo, run)
    else:
        reader = artifacts.Reader(bot.repo, run.commit)
        seen = jobs.jobs_with_results(bot.repo, run, reader, {}, run.file == bot.settings.workflows[0])
    counted, _ = jobs.counted_and_ignored(seen, bot.settings)
    ran = Run(tuple(one.job for one in counted if not one.skipped), run.commit)

    def decide(issues: Sequence[UnstableIssue]) -> Triage:
        return triage(ran, unstable=bot.inspector.unstable, issues=issues)

    result = decide(bot.inspector.issues.excusing(decide, is_barred=lambda issue: False))
    failures = [one.outcome for one in result.failures if one.blocks and one.outcome.verdict != "flaky"]
    has_files = any(job.files for job in ran.jobs)
    gaps = (gap for gap in result.gaps if gap.kind != "nothing_ran" or has_files)
    failing = {_key(one.job, one.test, one.label): one for one in (*failures, *_as_outcomes(gaps, run))}
    passing = {_key(job.name, job.name): "" for job in ran.jobs if job.state == "finished" or job.files}
    passing |= {
        _key(one.job, one.test, one.label): one.torch for one in result.outcomes if one.verdict in PASSED
    }
    return TrunkVerdict(failing, {key: torch for key, torch in passing.items() if key not in failing})


def _as_outcomes(gaps: Iterable[Gap], run: WorkflowRun) -> Iterable[Outcome]:
    for gap in gaps:
        name, finding = gap.name or run.title, Finding(gap.kind.replace("_", " "), wording.gap_reason(gap))
        yield Outcome("job", name, "fail", name, gap.url, ((finding,),))


def _key(job: str, test: str, label: str = "") -> str:
    return digest(job_family(job), test, label)


def _landmark(run: WorkflowRun, torch: str) -> Landmark:
    return Landmark(run.id, run.commit, torch[:40])
