"""Gathers everything that ran on a commit: workflows' jobs, other apps' checks, statuses, and results."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from datetime import datetime

from msgspec.structs import replace

from torchcase_reports.bot import artifacts, check
from torchcase_reports.bot.records import LONG_AGO, Artifact, CheckRun, Pull, Status, WorkflowRun
from torchcase_reports.bot.repo import Repo
from torchcase_reports.triage.inputs import CiJob, JobState

# A job of the cases workflow whose name starts so must leave results.
CASES_JOB = "cases ("
# Runs for these events carry the default branch's commit without testing it. The bot's own are among them.
_NOT_ABOUT_THE_COMMIT = ("workflow_run", "issue_comment", "issues", "schedule")
_STATES: dict[str | None, JobState] = {
    "success": "finished",
    "neutral": "finished",
    "skipped": "finished",
    "cancelled": "cancelled",
    "stale": "cancelled",
}


@dataclass(frozen=True)
class Seen:
    """A job, with what only merging and rerunning ask about it."""

    job: CiJob
    # Without its workflow's name.
    short_name: str
    ended: datetime = LONG_AGO
    skipped: bool = False


@dataclass(frozen=True)
class HeadJobs:
    seen: tuple[Seen, ...]
    # The pull request's run of the cases workflow.
    cases_run: WorkflowRun | None
    # An artifact's name, as a slug, to the name of the job that its results belong to.
    owners: dict[str, str]


def _latest_runs(all_runs: Iterable[WorkflowRun]) -> list[WorkflowRun]:
    """One for each workflow and event. The skipped run that an unrelated label leaves hides no other."""
    runs = [run for run in all_runs if run.event not in _NOT_ABOUT_THE_COMMIT]
    kept = (run for run in runs if not any(_displaced(run, other) for other in runs))
    ordered = sorted(kept, key=lambda run: (run.conclusion != "skipped", run.started, run.id))
    latest = {(run.path, run.event): run for run in ordered}
    return sorted(latest.values(), key=lambda run: (run.event != "pull_request", run.path, run.event))


def _displaced(run: WorkflowRun, other: WorkflowRun) -> bool:
    """Of two runs that start together, a concurrency group can cancel either."""
    return (
        (run.conclusion, run.path, run.event) == ("cancelled", other.path, other.event)
        and other.conclusion not in ("cancelled", "skipped")
        and (other.status != "completed" or other.updated_at > run.updated_at)
    )


def head_runs(repo: Repo, pull: Pull) -> list[WorkflowRun]:
    """Another pull request can have the same head commit, merged into something else."""
    return _latest_runs(run for run in repo.runs(head_sha=pull.head.sha) if run.is_for(pull))


def cases_run(runs: Iterable[WorkflowRun], workflows: Sequence[str]) -> WorkflowRun | None:
    return next((run for run in runs if run.file == workflows[0] and run.event == "pull_request"), None)


def head_jobs(
    repo: Repo, pull: Pull, runs: Sequence[WorkflowRun], checks: Sequence[CheckRun], workflows: Sequence[str]
) -> HeadJobs:
    main = cases_run(runs, workflows)
    reader = artifacts.Reader(repo, pull.head.sha)
    seen: list[Seen] = []
    owners: dict[str, str] = {}
    with_results = [run for run in runs if run.file in workflows and run.event == "pull_request"]
    for run in with_results:
        seen += _with_results(repo, run, reader, owners, run is main)
    seen += _plain_jobs([run for run in runs if run not in with_results], checks)
    seen += map(_from_status, repo.statuses(pull.head.sha))
    if main is None or main.conclusion == "skipped":
        reason = "the workflow has not run on this commit"
        seen.append(Seen(CiJob(workflows[0], "missing", reason=reason), workflows[0]))
    return HeadJobs(tuple(_named_apart(seen)), main, owners)


def _plain_jobs(runs: Iterable[WorkflowRun], checks: Iterable[CheckRun]) -> list[Seen]:
    """The jobs of `runs`, and the checks of apps other than Actions."""
    latest = {
        (found.check_suite, found.name): found
        for found in sorted(checks, key=lambda found: found.id)
        if not check.is_ours(found)
    }
    ordered = sorted(latest.values(), key=lambda found: found.name)
    seen = []
    for run in runs:
        own = [found for found in ordered if found.check_suite and found.check_suite.id == run.check_suite_id]
        seen += _completed(run, [from_check(found, run) for found in own])
    others = [found for found in ordered if not (found.app and found.app.slug == "github-actions")]
    return seen + [from_check(found, None) for found in others]


def _with_results(
    repo: Repo, run: WorkflowRun, reader: artifacts.Reader, owners: dict[str, str], runs_cases: bool
) -> list[Seen]:
    jobs = sorted(repo.jobs(run), key=lambda found: found.name)
    uploads: dict[str, Artifact] = {}
    if any(found.status == "completed" for found in jobs):
        listed = sorted(filter(artifacts.holds_results, repo.artifacts(run)), key=_upload_order)
        uploads = {artifacts.slug(upload.name): upload for upload in listed}
    seen = []
    for found in jobs:
        entry = from_check(found, run)
        name = artifacts.artifact_name(found.name)
        owners[name] = entry.job.name
        upload = uploads.pop(name, None)
        if entry.job.state not in ("finished", "failed") or entry.skipped:
            seen.append(entry)
        elif upload and _is_since(upload, found.started_at):
            seen.append(_filled(entry, upload, reader))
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
            unowned = Seen(CiJob(owners[name], url=run.html_url), upload.name, upload.created_at or LONG_AGO)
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
    return [*seen, Seen(CiJob(run.title, state, url=run.html_url, reason=reason), run.title, run.updated_at)]


def _state(found: CheckRun | WorkflowRun) -> JobState:
    return _STATES.get(found.conclusion, "failed") if found.status == "completed" else "pending"


def _failed_steps(found: CheckRun) -> list[str]:
    return [step.name for step in found.steps if step.conclusion == "failure"]


def from_check(found: CheckRun, run: WorkflowRun | None) -> Seen:
    state = _state(found)
    reason = ""
    if found.conclusion == "timed_out":
        reason = "timed out"
    elif state == "failed":
        steps = _failed_steps(found)
        reason = f"failed at: {'; '.join(steps)}" if steps else found.output.title or ""
    name = f"{run.title} / {found.name}" if run else found.name
    job = CiJob(name, state, url=found.html_url or "", reason=reason)
    return Seen(job, found.name, found.completed_at or LONG_AGO, found.conclusion == "skipped")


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
    return Seen(replace(entry.job, **changes), entry.short_name, entry.ended, entry.skipped)
