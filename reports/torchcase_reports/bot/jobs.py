"""Gathers everything that ran on a commit: workflows' jobs, other apps' checks, statuses, and results."""

import dataclasses
from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from torchcase_reports.bot import artifacts
from torchcase_reports.bot.records import LONG_AGO, Artifact, CheckRun, Pull, Status, Suite, WorkflowRun
from torchcase_reports.bot.repo import Repo
from torchcase_reports.bot.runs import CHANGE_EVENTS, cases_run, runs_for
from torchcase_reports.settings.bot import BotSettings
from torchcase_reports.triage.inputs import CiJob, JobState
from torchcase_reports.triage.names import names_match

# The context of the bot's own status.
REQUIRED_CHECK = "torchcase"
# A job of the cases workflow whose name starts so must leave results.
CASES_JOB = "cases ("
_STATES: dict[str | None, JobState] = {
    "success": "finished",
    "neutral": "finished",
    "skipped": "finished",
    "cancelled": "cancelled",
    "stale": "cancelled",
}


@dataclass(frozen=True)
class Seen:
    """A job, with what only the bot asks about it."""

    job: CiJob
    # Without its workflow's name.
    short_name: str
    ended: datetime = LONG_AGO
    skipped: bool = False
    # None for another service's check or status.
    run: WorkflowRun | None = None
    # It has failed, and only the end of its run will tell whether it has `continue-on-error`.
    may_be_allowed: bool = False
    # What its earlier attempts uploaded.
    superseded: tuple[Artifact, ...] = ()

    def goes_by(self, pattern: str) -> bool:
        """A check is named as "workflow / job", or by either half."""
        names = (self.job.name, self.short_name, self.job.name.partition(" / ")[0])
        return any(names_match(pattern, name) for name in names)


@dataclass(frozen=True)
class HeadJobs:
    seen: tuple[Seen, ...]
    ignored: tuple[Seen, ...]
    # An artifact's name, as a slug, to the name of the job that its results belong to.
    owners: dict[str, str]
    statuses: tuple[Status, ...]


def head_jobs(repo: Repo, pull: Pull, runs: Sequence[WorkflowRun], settings: BotSettings) -> HeadJobs:
    checks = repo.check_runs(pull.head.sha)
    main = cases_run(runs, settings.workflows)
    reader = artifacts.Reader(repo, pull.head.sha)
    seen: list[Seen] = []
    owners: dict[str, str] = {}
    with_results = [run for run in runs if run.file in settings.workflows and run.event in CHANGE_EVENTS]
    for run in with_results:
        seen += jobs_with_results(repo, run, reader, owners, run is main)
    statuses = repo.statuses(pull.head.sha)
    seen += _plain_jobs([run for run in runs if run not in with_results], checks)
    seen += _failed_and_not_repeated(repo, pull, seen, checks, settings.workflows)
    seen += [_from_status(status) for status in statuses if status.context != REQUIRED_CHECK]
    seen, ignored = counted_and_ignored(seen, settings)
    if main is None or main.conclusion == "skipped":
        seen.append(_not_started(repo, pull, settings.workflows[0]))
    return HeadJobs(tuple(_named_apart(seen)), tuple(ignored), owners, tuple(statuses))


def counted_and_ignored(seen: Iterable[Seen], settings: BotSettings) -> tuple[list[Seen], list[Seen]]:
    """The cases, and the checks that a merge rule names, count whatever else is said of them."""
    mandatory = [name for rule in settings.merge.rules for name in rule.checks]
    counted, ignored = [], []
    for entry in seen:
        if (entry.run and entry.run.file == settings.workflows[0]) or any(map(entry.goes_by, mandatory)):
            counted.append(entry)
        elif any(map(entry.goes_by, settings.ignore_checks)):
            ignored.append(entry)
        else:
            counted.append(_with_continue_on_error(entry))
    return counted, ignored


def _not_started(repo: Repo, pull: Pull, workflow: str) -> Seen:
    state: JobState = "conflict" if repo.settled_pull(pull.number).mergeable is False else "missing"
    return Seen(CiJob(workflow, state, reason="the workflow has not run on this commit"), workflow)


def _with_continue_on_error(entry: Seen) -> Seen:
    """Such a job fails, and its run succeeds. So does a check that a step made, but that is no job."""
    run = entry.run
    if not (run and entry.job.state == "failed" and run.has_job_at(entry.job.url)):
        return entry
    if run.is_under_way:
        return dataclasses.replace(entry, may_be_allowed=True)
    return _changed(entry, allowed_to_fail=run.conclusion == "success")


def jobs_without_results(repo: Repo, run: WorkflowRun) -> list[Seen]:
    return _completed(run, [_from_check(found, run) for found in repo.jobs(run)])


def _plain_jobs(runs: Iterable[WorkflowRun], checks: Iterable[CheckRun]) -> list[Seen]:
    """The jobs of `runs`, and the checks of apps other than Actions."""
    listed = sorted(checks, key=lambda one: (one.name, one.id))
    latest = {(found.check_suite, found.name): found for found in listed}
    seen = []
    for run in runs:
        # Two jobs of one attempt can share a name.
        current = (
            found
            for found in _in_suite(run, listed)
            if found is latest[found.check_suite, found.name] or _is_job_of_attempt(found, run)
        )
        seen += _completed(run, [_from_check(found, run) for found in current])
    others = [found for found in latest.values() if not (found.app and found.app.slug == "github-actions")]
    return seen + [_from_check(found, None) for found in others]


def _in_suite(run: WorkflowRun, checks: Iterable[CheckRun]) -> list[CheckRun]:
    return [found for found in checks if found.check_suite and found.check_suite.id == run.check_suite_id]


def _is_job_of_attempt(found: CheckRun, run: WorkflowRun) -> bool:
    return run.has_job_at(found.html_url) and (found.started_at or LONG_AGO) >= run.started


def _failed_and_not_repeated(
    repo: Repo, pull: Pull, seen: Sequence[Seen], checks: Sequence[CheckRun], workflows: Sequence[str]
) -> list[Seen]:
    """A label's run can skip just the job that failed in the run before it."""
    skipping = {entry.run for entry in seen if entry.run and entry.skipped}
    suites = {Suite(id=entry.run.check_suite_id) for entry in seen if entry.run}
    if not skipping or not any(_state(one) == "failed" and one.check_suite not in suites for one in checks):
        return []
    listed = runs_for(pull, repo.runs(head_sha=pull.head.sha), workflows)
    listed.sort(key=lambda run: (run.started, run.id))
    failed = []
    for latest in sorted(skipping, key=lambda run: run.id):
        runs = [run for run in listed if (run.path, run.event) == (latest.path, latest.event)]
        last_ran = {
            found.name: _from_check(found, run)
            for run in runs
            for found in sorted(_in_suite(run, checks), key=lambda found: found.id)
            if found.conclusion != "skipped"
        }
        failed += [
            entry
            for entry in last_ran.values()
            if entry.job.state == "failed" and entry.run and entry.run.id != latest.id
        ]
    return failed


def jobs_with_results(
    repo: Repo, run: WorkflowRun, reader: artifacts.Reader, owners: dict[str, str], runs_cases: bool
) -> list[Seen]:
    """Adds to `owners`."""
    jobs = repo.jobs(run)
    listed = []
    if any(found.status == "completed" for found in jobs):
        listed = sorted(filter(artifacts.holds_results, repo.artifacts(run)), key=_upload_order)
    uploads = {artifacts.slug(upload.name): upload for upload in listed}
    seen = []
    for found in jobs:
        entry = _from_check(found, run)
        name = artifacts.artifact_name(found.name)
        owners[name] = entry.job.name
        upload = uploads.pop(name, None)
        if entry.job.state not in ("finished", "failed") or entry.skipped:
            seen.append(entry)
        elif upload and _is_since(upload, found.started_at):
            earlier = tuple(one for one in listed if artifacts.slug(one.name) == name and one is not upload)
            seen.append(dataclasses.replace(_filled(entry, upload, reader), superseded=earlier))
            if entry.job.state == "failed" and (
                found.conclusion != "failure" or len(_failed_steps(found)) > 1
            ):
                # Failing tests explain one failed step, and excusing them must not excuse more.
                seen.append(_changed(entry, name=f"{entry.job.name} (beyond its tests)"))
        elif entry.job.state == "finished" and runs_cases and found.name.startswith(CASES_JOB):
            seen.append(_changed(entry, state="missing", reason="the job uploaded no results"))
        else:
            seen.append(entry)
    for name, upload in sorted(uploads.items()):
        # Named after no job. Its failures still count.
        if _is_since(upload, run.started):
            owners[name] = unowned_name(run, upload)
            job = CiJob(owners[name], url=run.html_url)
            unowned = Seen(job, upload.name, upload.created_at or LONG_AGO, run=run)
            seen.append(_filled(unowned, upload, reader))
    return _completed(run, seen, accounted=any(_state(job) == "failed" for job in jobs))


def unowned_name(run: WorkflowRun, upload: Artifact) -> str:
    return f"{run.title} / {upload.name[len(artifacts.PREFIX) :]}"


def _upload_order(upload: Artifact) -> tuple[datetime, int]:
    return upload.created_at or LONG_AGO, upload.id


def _is_since(upload: Artifact, start: datetime | None) -> bool:
    """An earlier attempt's artifact stays listed after a re-run."""
    return upload.created_at is None or start is None or upload.created_at >= start


def _filled(entry: Seen, upload: Artifact, reader: artifacts.Reader) -> Seen:
    try:
        return _changed(entry, files=reader.read(upload))
    except artifacts.Unreadable as problem:
        failed = "the job failed, and " if entry.job.state == "failed" else ""
        return _changed(entry, state="missing", reason=f"{failed}{problem}")


def _completed(run: WorkflowRun, seen: list[Seen], accounted: bool = False) -> list[Seen]:
    """Adds the run itself where its jobs do not account for its state, as when its file is invalid."""
    state: JobState = "awaiting_approval" if run.awaits_approval else _state(run)
    states = {entry.job.state for entry in seen}
    if state == "finished" or state in states or (state == "failed" and (accounted or "cancelled" in states)):
        return seen
    reason = "the workflow failed outside its jobs" if state == "failed" else ""
    job = CiJob(run.title, state, url=run.html_url, reason=reason)
    return [*seen, Seen(job, run.title, run.updated_at, run=run)]


def _state(found: CheckRun | WorkflowRun) -> JobState:
    return _STATES.get(found.conclusion, "failed") if found.status == "completed" else "pending"


def _failed_steps(found: CheckRun) -> list[str]:
    return [step.name for step in found.steps if step.conclusion == "failure"]


def _from_check(found: CheckRun, run: WorkflowRun | None) -> Seen:
    state = _state(found)
    reason = ""
    if found.conclusion == "timed_out":
        reason = "timed out"
    elif state == "failed":
        steps = _failed_steps(found)
        reason = f"failed at: {'; '.join(steps)}" if steps else found.output.title or ""
    name = f"{run.title} / {found.name}" if run else found.name
    job = CiJob(name, state, url=found.html_url or "", reason=reason)
    return Seen(job, found.name, found.completed_at or LONG_AGO, found.conclusion == "skipped", run)


def _from_status(status: Status) -> Seen:
    states: dict[str, JobState] = {"success": "finished", "pending": "pending"}
    state = states.get(status.state, "failed")
    reason = status.description or "" if state == "failed" else ""
    job = CiJob(status.context, state, url=status.target_url or "", reason=reason)
    return Seen(job, status.context, status.updated_at)


def _named_apart(seen: Iterable[Seen]) -> Iterator[Seen]:
    """Triage takes jobs with one name for attempts of one job, and a pass would hide a failure."""
    counts: Counter[str] = Counter()
    for entry in seen:
        name = entry.job.name
        counts[name] += 1
        yield entry if counts[name] == 1 else _changed(entry, name=f"{name} #{counts[name]}")


def _changed(entry: Seen, **changes: object) -> Seen:
    return dataclasses.replace(entry, job=replace(entry.job, **changes))
