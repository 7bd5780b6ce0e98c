"""Collects everything that ran on a commit as `Job`s: workflows' jobs, other apps' checks, and statuses."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from torchcase_reports.bot.collect import artifacts
from torchcase_reports.bot.collect.runs import CHANGE_EVENTS, cases_run, runs_for
from torchcase_reports.bot.github.records import (
    LONG_AGO,
    Artifact,
    CheckRun,
    Label,
    Pull,
    Status,
    Suite,
    WorkflowRun,
)
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.formats.results import Results
from torchcase_reports.settings.bot import BotSettings
from torchcase_reports.settings.ciflow import PREFIX, Flow, is_ciflow
from torchcase_reports.triage.inputs import CiJob, JobState
from torchcase_reports.triage.names import names_match

# The context of the bot's own status.
REQUIRED_CHECK = "torchcase"
# A job of the cases workflow must leave results if its name starts with this.
CASES_JOB = "cases ("
_STATES: dict[str | None, JobState] = {
    "success": "finished",
    "neutral": "finished",
    "skipped": "finished",
    "cancelled": "cancelled",
    "stale": "cancelled",
}


class Job(CiJob, frozen=True, kw_only=True):
    """A job, check or commit status: what triage needs of it, and what only the bot asks about."""

    # Its name without the workflow's in front.
    short_name: str
    ended: datetime = LONG_AGO
    skipped: bool = False
    # None for another service's check or status.
    run: WorkflowRun | None = None
    # It has failed, and only the end of its run will tell whether it has `continue-on-error`.
    may_be_allowed: bool = False
    # The artifacts that its earlier attempts uploaded.
    superseded: tuple[Artifact, ...] = ()

    def matches(self, pattern: str) -> bool:
        """Says whether a pattern from the settings names it, as "workflow / job" or by either half."""
        names = (self.name, self.short_name, self.name.partition(" / ")[0])
        return any(names_match(pattern, name) for name in names)


@dataclass(frozen=True)
class HeadJobs:
    """Everything that ran on a pull request's head commit."""

    counted: tuple[Job, ...]
    # Those that `ignore_checks` names.
    ignored: tuple[Job, ...]
    # Maps an artifact's name, as a slug, to the name of the job that its results belong to.
    owners: dict[str, str]
    statuses: tuple[Status, ...]


def head_jobs(repo: Repo, pull: Pull, runs: Sequence[WorkflowRun], settings: BotSettings) -> HeadJobs:
    """Collect the jobs of `runs` with their results, and other services' checks and statuses."""
    checks = repo.check_runs(pull.head.sha)
    main = cases_run(runs, settings.workflows)
    reader = artifacts.ArtifactReader(repo, pull.head.sha)
    jobs: list[Job] = []
    owners: dict[str, str] = {}
    with_results = [run for run in runs if run.file in settings.workflows and run.event in CHANGE_EVENTS]
    for run in with_results:
        jobs += jobs_with_results(repo, run, reader, owners, run is main)
    statuses = repo.statuses(pull.head.sha)
    jobs += _plain_jobs([run for run in runs if run not in with_results], checks)
    jobs += _failed_and_not_repeated(repo, pull, jobs, checks, settings.workflows)
    jobs += [_from_status(status) for status in statuses if status.context != REQUIRED_CHECK]
    counted, ignored = counted_and_ignored(jobs, settings)
    if main is None or main.conclusion == "skipped":
        counted.append(_not_started(repo, pull, settings.workflows[0]))
    return HeadJobs(tuple(_with_unique_names(counted)), tuple(ignored), owners, tuple(statuses))


def counted_and_ignored(jobs: Iterable[Job], settings: BotSettings) -> tuple[list[Job], list[Job]]:
    """Split off what `ignore_checks` names. The cases, and the checks of a merge rule, always count."""
    mandatory = [name for rule in settings.merge.rules for name in rule.checks]
    counted, ignored = [], []
    for job in jobs:
        runs_cases = job.run and job.run.file == settings.workflows[0]
        if runs_cases or any(map(job.matches, mandatory)):
            counted.append(job)
        elif any(map(job.matches, settings.ignore_checks)):
            ignored.append(job)
        else:
            counted.append(_with_continue_on_error(job))
    return counted, ignored


def missing_for_labels(
    labels: Iterable[Label], flows: Mapping[str, Flow], cases: Iterable[Job]
) -> Iterator[Job]:
    """Yield a missing job for each ciflow label that the finished run with the jobs `cases` did not serve.

    That happens when a workflow adds the label, since GitHub then starts no run.
    """
    ran = [job for job in cases if job.short_name.startswith(CASES_JOB)]
    for label in labels:
        name = label.name.removeprefix(PREFIX)
        is_flow = is_ciflow(label.name) and name in flows
        if ran and is_flow and (lacking := _lacking(name, flows[name], ran)):
            reason = f"no job ran {lacking}, which this label asks for"
            yield Job(label.name, "missing", reason=reason, short_name=label.name, run=ran[0].run)


def _lacking(name: str, flow: Flow, ran: Sequence[Job]) -> str:
    """Say which part of the flow no job ran, or return an empty string."""
    for device in flow.devices:
        if not any(job.short_name.endswith((f"({device})", f", {device})")) for job in ran):
            return f"on {device}"
    recorded = [{one for file in job.files if isinstance(file, Results) for one in file.flows} for job in ran]
    # A job that left no results may have had any flow.
    return f"the flow {name}" if all(names and name not in names for names in recorded) else ""


def _not_started(repo: Repo, pull: Pull, workflow: str) -> Job:
    state: JobState = "conflict" if repo.settled_pull(pull.number).mergeable is False else "missing"
    return Job(workflow, state, reason="the workflow has not run on this commit", short_name=workflow)


def _with_continue_on_error(job: Job) -> Job:
    """Mark a job with `continue-on-error`, which shows only in that it fails while its run succeeds."""
    # A check that a step made can fail in the same way, but it is no job.
    if not (job.run and job.state == "failed" and job.run.has_job_at(job.url)):
        return job
    if job.run.is_under_way:
        return replace(job, may_be_allowed=True)
    return replace(job, allowed_to_fail=job.run.conclusion == "success")


def jobs_without_results(repo: Repo, run: WorkflowRun) -> list[Job]:
    return _with_run_state(run, [_from_check(found, run) for found in repo.jobs(run)])


def _plain_jobs(runs: Iterable[WorkflowRun], checks: Iterable[CheckRun]) -> list[Job]:
    """Return the jobs of `runs`, which upload no results, and the checks of apps other than Actions."""
    listed = sorted(checks, key=lambda check: (check.name, check.id))
    latest = {(check.check_suite, check.name): check for check in listed}
    jobs = []
    for run in runs:
        # Two jobs of one attempt can share a name.
        current = [
            _from_check(check, run)
            for check in _in_suite(run, listed)
            if check is latest[check.check_suite, check.name] or _is_job_of_attempt(check, run)
        ]
        jobs += _with_run_state(run, current)
    others = [check for check in latest.values() if not (check.app and check.app.slug == "github-actions")]
    return jobs + [_from_check(check, None) for check in others]


def _in_suite(run: WorkflowRun, checks: Iterable[CheckRun]) -> list[CheckRun]:
    return [found for found in checks if found.check_suite and found.check_suite.id == run.check_suite_id]


def _is_job_of_attempt(found: CheckRun, run: WorkflowRun) -> bool:
    return run.has_job_at(found.html_url) and (found.started_at or LONG_AGO) >= run.started


def _failed_and_not_repeated(
    repo: Repo, pull: Pull, jobs: Sequence[Job], checks: Sequence[CheckRun], workflows: Sequence[str]
) -> list[Job]:
    """Find the jobs that failed in an earlier run and that the latest skipped, as a label's run can."""
    skipping = {job.run for job in jobs if job.run and job.skipped}
    suites = {Suite(id=job.run.check_suite_id) for job in jobs if job.run}
    if not skipping or not any(_state(one) == "failed" and one.check_suite not in suites for one in checks):
        return []
    listed = runs_for(pull, repo.runs(head_sha=pull.head.sha), workflows)
    listed.sort(key=lambda run: (run.started, run.id))
    failed = []
    for latest in sorted(skipping, key=lambda run: run.id):
        last_ran = {
            check.name: (_from_check(check, run), run.id)
            for run in listed
            if (run.path, run.event) == (latest.path, latest.event)
            for check in sorted(_in_suite(run, checks), key=lambda check: check.id)
            if check.conclusion != "skipped"
        }
        failed += [job for job, run_id in last_ran.values() if job.state == "failed" and run_id != latest.id]
    return failed


def jobs_with_results(
    repo: Repo, run: WorkflowRun, reader: artifacts.ArtifactReader, owners: dict[str, str], runs_cases: bool
) -> list[Job]:
    """Return the run's jobs, each with the results from its artifact. Adds the artifacts to `owners`."""
    checks = repo.jobs(run)
    listed = []
    if any(check.status == "completed" for check in checks):
        listed = sorted(
            artifacts.result_uploads(repo, run), key=lambda one: (one.created_at or LONG_AGO, one.id)
        )
    uploads = {artifacts.slug(upload.name): upload for upload in listed}
    jobs = []
    for check in checks:
        job = _from_check(check, run)
        name = artifacts.artifact_name(check.name)
        owners[name] = job.name
        upload = uploads.pop(name, None)
        must_upload = runs_cases and check.name.startswith(CASES_JOB)
        if job.state not in ("finished", "failed") or job.skipped:
            jobs.append(job)
        elif upload and _is_since(upload, check.started_at):
            earlier = tuple(one for one in listed if artifacts.slug(one.name) == name and one is not upload)
            jobs.append(replace(reader.with_results(job, upload), superseded=earlier))
            # Failing tests explain one failed step, and excusing them must not excuse more.
            failed_otherwise = check.conclusion != "failure" or len(_failed_steps(check)) > 1
            if job.state == "failed" and failed_otherwise:
                jobs.append(replace(job, name=f"{job.name} (beyond its tests)"))
        elif job.state == "finished" and must_upload:
            jobs.append(replace(job, state="missing", reason="the job uploaded no results"))
        else:
            jobs.append(job)
    # The artifacts that are left are named after no job. Their failures still count.
    for name, upload in sorted(uploads.items()):
        if _is_since(upload, run.started):
            owners[name] = unowned_name(run, upload)
            ended = upload.created_at or LONG_AGO
            job = Job(owners[name], url=run.html_url, short_name=upload.name, ended=ended, run=run)
            jobs.append(reader.with_results(job, upload))
    return _with_run_state(run, jobs, has_failed_job=any(_state(check) == "failed" for check in checks))


def unowned_name(run: WorkflowRun, upload: Artifact) -> str:
    """Make up a job's name for an artifact that is named after no job."""
    return f"{run.title} / {upload.name[len(artifacts.PREFIX) :]}"


def _is_since(upload: Artifact, start: datetime | None) -> bool:
    """Says if it was uploaded after `start`. An earlier attempt's artifact stays listed after a re-run."""
    return upload.created_at is None or start is None or upload.created_at >= start


def _with_run_state(run: WorkflowRun, jobs: list[Job], has_failed_job: bool = False) -> list[Job]:
    """Add the run itself as a job if its jobs do not explain its state, as when its file is invalid."""
    state: JobState = "awaiting_approval" if run.awaits_approval else _state(run)
    states = {job.state for job in jobs}
    is_explained_failure = state == "failed" and (has_failed_job or "cancelled" in states)
    if state == "finished" or state in states or is_explained_failure:
        return jobs
    reason = "the workflow failed outside its jobs" if state == "failed" else ""
    job = Job(run.title, state, (), run.html_url, reason, short_name=run.title, ended=run.updated_at, run=run)
    return [*jobs, job]


def _state(found: CheckRun | WorkflowRun) -> JobState:
    return _STATES.get(found.conclusion, "failed") if found.status == "completed" else "pending"


def _failed_steps(found: CheckRun) -> list[str]:
    return [step.name for step in found.steps if step.conclusion == "failure"]


def _from_check(found: CheckRun, run: WorkflowRun | None) -> Job:
    state = _state(found)
    reason = ""
    if found.conclusion == "timed_out":
        reason = "timed out"
    elif state == "failed":
        steps = _failed_steps(found)
        reason = f"failed at: {'; '.join(steps)}" if steps else found.output.title or ""
    name = f"{run.title} / {found.name}" if run else found.name
    job = Job(name, state, url=found.html_url or "", reason=reason, short_name=found.name, run=run)
    return replace(job, ended=found.completed_at or LONG_AGO, skipped=found.conclusion == "skipped")


def _from_status(status: Status) -> Job:
    states: dict[str, JobState] = {"success": "finished", "pending": "pending"}
    state = states.get(status.state, "failed")
    reason = (status.description or "") if state == "failed" else ""
    name, url = status.context, status.target_url or ""
    return Job(name, state, url=url, reason=reason, short_name=name, ended=status.updated_at)


def _with_unique_names(jobs: Iterable[Job]) -> Iterator[Job]:
    """Number jobs that share a name. Triage would take them for attempts, and a pass would hide a failure."""
    counts: Counter[str] = Counter()
    for job in jobs:
        counts[job.name] += 1
        yield job if counts[job.name] == 1 else replace(job, name=f"{job.name} #{counts[job.name]}")
