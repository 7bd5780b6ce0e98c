"""The baseline and recent history, from the base repository's own runs on the base branch."""

import re
from collections.abc import Collection, Iterable, Mapping
from itertools import islice

from msgspec.structs import replace

from torchcase_reports.bot import artifacts, jobs
from torchcase_reports.bot.api import PAGE_SIZE
from torchcase_reports.bot.records import Artifact, Pull, WorkflowRun
from torchcase_reports.bot.repo import Repo
from torchcase_reports.formats.results import Results
from torchcase_reports.settings.bot import BotSettings
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import CiJob, Run

EVENTS = ("push", "schedule", "workflow_dispatch")
MAX_LANDING_SEARCH = 300


def recorded_base(head: Iterable[CiJob], pull: Pull) -> str:
    """The trunk commit that the test jobs merged the pull request into. Only a trunk run can vouch for it."""
    files = [file for job in head for file in job.files]
    if not files:
        # No test can be excused, and this tells a job that broke here from one that has no baseline.
        return pull.base.sha
    claims = {file.base_commit for file in files if isinstance(file, Results)} - {""}
    claim = claims.pop() if len(claims) == 1 else ""
    return claim if re.fullmatch(r"[0-9a-f]{40,64}", claim) else ""


class Trunk:
    """Remembers what it fetched, since most open pull requests share it."""

    def __init__(self, repo: Repo, settings: BotSettings, branch: str) -> None:
        self._repo = repo
        self._settings = settings
        self._branch = branch
        self._recent: dict[str, list[WorkflowRun]] = {}
        self._uploads: dict[int, list[Artifact]] = {}
        self._jobs: dict[int, CiJob] = {}

    def baseline(self, commit: str, owners: Mapping[str, str]) -> Run | None:
        found: list[CiJob] = []
        urls = []
        for workflow in self._settings.workflows if commit else ():
            if (run := self._run_on(commit, workflow)) is None:
                continue
            if run.id not in self._uploads:
                self._uploads[run.id] = list(filter(artifacts.holds_results, self._repo.artifacts(run)))
            reader = artifacts.Reader(self._repo, commit)
            found += [self._job(run, upload, reader, owners) for upload in self._uploads[run.id]]
            urls.append(run.html_url)
        return Run(_as_attempts(found), commit, urls[0]) if urls else None

    def with_plain_jobs(self, baseline: Run, workflows: Iterable[str]) -> Run:
        """Adds the jobs of `workflows` that leave no results, such as a lint.

        Listing all of a trunk commit's checks would page through every run of the bot itself.
        """
        runs = (self._run_on(baseline.commit, workflow) for workflow in workflows)
        found = [jobs.from_check(job, run) for run in runs if run for job in self._repo.jobs(run)]
        plain = {seen.job.name: seen for seen in found}
        known = {job.name for job in baseline.jobs}
        added = [seen.job for name, seen in plain.items() if name not in known and not seen.skipped]

        def with_conclusion(job: CiJob) -> CiJob:
            """A job can fail though its tests pass."""
            failed = job.name in plain and plain[job.name].job.state == "failed"
            return replace(job, state="failed") if failed and not triage(Run((job,))).counts.failed else job

        return replace(baseline, jobs=(*map(with_conclusion, baseline.jobs), *added))

    def history(self, wanted: Collection[str], owners: Mapping[str, str], baseline: Run | None) -> list[Run]:
        """The latest trunk results of the `wanted` jobs, by commit."""
        names = {name for name, owner in owners.items() if owner in wanted}
        if not names or not self._settings.history:
            return []
        runs = {run.id: run for workflow in self._settings.workflows for run in self._recent_runs(workflow)}
        in_baseline = {job.url for job in baseline.jobs} if baseline else set()
        if all(run.html_url in in_baseline for run in runs.values()):
            return []
        # One listing serves every run, where each run's own would cost a request.
        query = {"name": next(iter(names))} if len(names) == 1 and not self._settings.workflows[1:] else {}
        candidates = [
            (run, upload)
            for upload in islice(self._repo.artifacts(None, **query), PAGE_SIZE)
            if artifacts.slug(upload.name) in names and not upload.expired
            if (run := runs.get(upload.workflow_run.id if upload.workflow_run else 0))
            if run.html_url not in in_baseline
        ]
        candidates.sort(key=lambda pair: (pair[0].id, pair[1].id), reverse=True)
        by_commit: dict[str, list[CiJob]] = {}
        for run, upload in candidates[: self._settings.history]:
            reader = artifacts.Reader(self._repo, run.head_sha)
            by_commit.setdefault(run.head_sha, []).append(self._job(run, upload, reader, owners))
        if baseline and baseline.commit in by_commit:
            by_commit[baseline.commit] += baseline.jobs
        return [Run(_as_attempts(found), commit, found[0].url) for commit, found in by_commit.items()]

    def _run_on(self, commit: str, workflow: str) -> WorkflowRun | None:
        """The latest that ran to its end, or else the latest."""
        runs = [run for run in self._recent_runs(workflow) if run.head_sha == commit]
        runs = runs or self._own(self._repo.runs(workflow, head_sha=commit))
        return max(
            runs,
            key=lambda run: (run.conclusion in ("success", "failure"), run.started, run.id),
            default=None,
        )

    def _recent_runs(self, workflow: str) -> list[WorkflowRun]:
        if workflow not in self._recent:
            self._recent[workflow] = self._own(
                islice(self._repo.runs(workflow, branch=self._branch), PAGE_SIZE)
            )
        return self._recent[workflow]

    def _own(self, runs: Iterable[WorkflowRun]) -> list[WorkflowRun]:
        """A fork's branch can have the trunk's name."""
        return [run for run in runs if run.event in EVENTS and run.is_from(self._repo.name, self._branch)]

    def _job(
        self, run: WorkflowRun, upload: Artifact, reader: artifacts.Reader, owners: Mapping[str, str]
    ) -> CiJob:
        if upload.id not in self._jobs:
            try:
                self._jobs[upload.id] = CiJob(files=reader.read(upload))
            except artifacts.Unreadable as problem:
                self._jobs[upload.id] = CiJob(state="missing", reason=str(problem))
        name = owners.get(artifacts.slug(upload.name)) or jobs.unowned_name(run, upload)
        uploaded = int(upload.created_at.timestamp()) if upload.created_at else upload.id
        return replace(self._jobs[upload.id], name=name, url=run.html_url, attempt=uploaded)


def _as_attempts(found: Iterable[CiJob]) -> tuple[CiJob, ...]:
    """Each job's `attempt` is when it uploaded its results, which orders re-runs and later runs alike."""
    return tuple(sorted(found, key=lambda job: (job.name, job.attempt)))


def landings(repo: Repo, pull: Pull, commit: str) -> list[bool]:
    """True for each landing of `pull` on the trunk up to `commit`, False for each revert; latest first."""
    number = pull.number
    names_it = re.compile(
        rf"\A[^\n]*\(#{number}\)|\A(Revert \W*)?Merge pull request #{number}\b"
        rf"|^(Pull[ -]Request([ -]resolved)?:|Reverts|Reverted) "
        rf"\S*({re.escape(repo.name)}(/pull/|#)|(?<!\S)#){number}\b",
        re.IGNORECASE | re.MULTILINE,
    )
    messages = [
        found.commit.message for found in islice(repo.commits(commit, pull.created_at), MAX_LANDING_SEARCH)
    ]
    return [not _is_revert(message) for message in messages if names_it.search(message)]


def _is_revert(message: str) -> bool:
    """A revert of a revert lands the change again."""
    prefix = re.match(r'(Revert "?|Back out ")*', message)
    return len(re.findall(r"Revert|Back out", prefix[0] if prefix else "")) % 2 == 1
