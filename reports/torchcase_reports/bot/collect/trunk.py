"""Loads the results of the branch that a pull request targets: its baseline, and recent history.

The baseline is the trunk's own run on the commit that the pull request was tested on top of. History is used
as evidence of flakiness. `owners` maps an artifact's name to the name that its job has on the pull request.
"""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from functools import cache, partial
from itertools import islice

from msgspec.structs import replace

from torchcase_reports.bot.collect import artifacts, jobs
from torchcase_reports.bot.collect.runs import cases_run
from torchcase_reports.bot.collect.trunk_runs import TrunkRuns
from torchcase_reports.bot.github.records import Artifact, Pull, WorkflowRun
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.formats.results import Results
from torchcase_reports.settings.bot import BotSettings
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.grouping import grouped
from torchcase_reports.triage.inputs import CiJob, ResultFile, Run

MAX_LANDING_SEARCH = 300
# How many of a commit's runs are searched for the jobs that its latest one lost.
MAX_BASELINE_RUNS = 3


def recorded_base(head: Iterable[CiJob], pull: Pull) -> str:
    """Return the trunk commit that the jobs say they merged the pull request into. It is not yet verified."""
    files = [file for job in head for file in job.files]
    if not files:
        # With no results no test can be excused, but the base still shows whether a job broke here.
        return pull.base.sha
    return _stated_base(files)


def _stated_base(files: Iterable[ResultFile]) -> str:
    """Return the base commit on which the files agree, or an empty string."""
    stated = {file.base_commit for file in files if isinstance(file, Results)} - {""}
    commit = stated.pop() if len(stated) == 1 else ""
    return commit if re.fullmatch(r"[0-9a-f]{40,64}", commit) else ""


class Trunk:
    """A branch that pull requests merge into. Remembers what it fetched, since most of them share it."""

    def __init__(self, repo: Repo, settings: BotSettings, branch: str) -> None:
        self._repo = repo
        self._settings = settings
        self.runs = TrunkRuns(repo, branch)
        # Maps each run's address to its commit. A baseline's workflows need not share one.
        self._commits: dict[str, str] = {}
        reader = cache(partial(artifacts.ArtifactReader, repo))
        self._read_once = cache(lambda commit, upload: reader(commit).with_results(CiJob(), upload))
        self._jobs_of = cache(partial(jobs.jobs_without_results, repo))

    def bases(self, commit: str, runs: Sequence[WorkflowRun]) -> dict[str, str]:
        """Map each workflow to the commit that its run was built on, given that of the cases.

        JUnit files do not say, and a label can start one workflow again after the branch has moved.
        """
        bases = dict.fromkeys(self._settings.workflows, commit)
        main = cases_run(runs, self._settings.workflows)
        for run in runs:
            is_further_workflow = run.file in self._settings.workflows[1:] and run.event == "pull_request"
            if main and is_further_workflow:
                tip = self.runs.tip_at(run.created_at)
                bases[run.file] = commit if tip == self.runs.tip_at(main.created_at) else tip
        return bases

    def baseline(self, bases: Mapping[str, str], owners: Mapping[str, str]) -> Run | None:
        runs = [run for file, commit in bases.items() if commit for run in self._baseline_runs(commit, file)]
        return self.results(runs, owners) if runs else None

    def results(self, runs: Sequence[WorkflowRun], owners: Mapping[str, str]) -> Run:
        found = [self._job(run, upload, owners) for run in runs for upload in self.runs.uploads(run)]
        return Run(_as_attempts(found), runs[0].commit, runs[0].html_url)

    def _baseline_runs(self, commit: str, workflow: str) -> list[WorkflowRun]:
        runs = self.runs.on(commit, workflow)
        if covering := self._covering(runs):
            return covering
        parent = self.runs.of_parent_pull(commit, workflow)
        return [parent] if parent and self._tested_head_alone(parent) else runs[:1]

    def _covering(self, runs: Iterable[WorkflowRun]) -> list[WorkflowRun]:
        """Pick the first run with results, and any after it that has those of a job that it lost."""
        chosen = []
        covered: set[str] = set()
        for run in islice(filter(self.runs.has_results, runs), MAX_BASELINE_RUNS):
            names = {upload.name for upload in self.runs.uploads(run)}
            if names - covered:
                chosen.append(run)
            covered |= names
            if run.conclusion == "success":
                break
        return chosen

    def _tested_head_alone(self, run: WorkflowRun) -> bool:
        """Says whether a pull request's run, which tests a merge, tested just what its head commit holds."""
        base = _stated_base(file for job in self.results([run], {}).jobs for file in job.files)
        return bool(base) and self._repo.is_ancestor(base, run.head_sha)

    def with_plain_jobs(self, baseline: Run, workflows: Iterable[str]) -> Run:
        """Add the jobs of `workflows` that leave no results, such as a lint, to the baseline.

        Listing all of a trunk commit's checks would page through every run of the bot itself.
        """
        runs = (run for workflow in workflows for run in self.runs.on(baseline.commit, workflow)[:1])
        plain = {job.name: job for run in runs for job in self._jobs_of(run)}
        known = {job.name for job in baseline.jobs}
        added = [job for job in plain.values() if job.name not in known and not job.skipped]

        def with_conclusion(job: CiJob) -> CiJob:
            """Mark a job as failed if it did so although its tests passed."""
            failed = job.name in plain and plain[job.name].state == "failed"
            return replace(job, state="failed") if failed and not triage(Run((job,))).counts.failed else job

        return replace(baseline, jobs=(*map(with_conclusion, baseline.jobs), *added))

    def history(self, wanted: Collection[str], owners: Mapping[str, str], baseline: Run | None) -> list[Run]:
        """Load the latest trunk results of the `wanted` jobs, as one `Run` for each commit."""
        names = {name for name, owner in owners.items() if owner in wanted}
        limit = self._settings.history if names else 0
        in_baseline = {job.url for job in baseline.jobs} if baseline else set()
        runs: list[WorkflowRun] = []
        for workflow in self._settings.workflows:
            ended = (run for run in self.runs.recent(workflow) if run.has_verdict)
            runs += islice((run for run in ended if run.html_url not in in_baseline), limit)
        # Each run's own listing costs a request, but the repository's is full of pull requests' artifacts.
        candidates = (
            (run, upload)
            for run in sorted(runs, key=lambda run: run.id, reverse=True)
            for upload in self.runs.uploads(run)
            if artifacts.slug(upload.name) in names and not upload.expired
        )
        by_commit = grouped(
            (run.commit, self._job(run, upload, owners)) for run, upload in islice(candidates, limit)
        )
        for job in baseline.jobs if baseline else ():
            if (commit := self._commits.get(job.url)) in by_commit:
                by_commit[commit].append(job)
        return [Run(_as_attempts(found), commit, found[0].url) for commit, found in by_commit.items()]

    def _job(self, run: WorkflowRun, upload: Artifact, owners: Mapping[str, str]) -> CiJob:
        job: CiJob = self._read_once(run.commit, upload)
        self._commits[run.html_url] = run.commit
        slug = artifacts.slug(upload.name)
        if slug not in owners and not all(isinstance(file, Results) for file in job.files):
            # A JUnit test is found by its job's name, and the pull request's matrix lacks this job.
            owners = {artifacts.artifact_name(one.short_name): one.name for one in self._jobs_of(run)}
        name = owners.get(slug) or jobs.unowned_name(run, upload)
        uploaded = int(upload.created_at.timestamp()) if upload.created_at else upload.id
        return replace(job, name=name, url=run.html_url, attempt=uploaded)


def _as_attempts(found: Iterable[CiJob]) -> tuple[CiJob, ...]:
    """Order each job's results by `attempt`, which here is the time of the upload."""
    return tuple(sorted(found, key=lambda job: (job.name, job.attempt)))


def landings(repo: Repo, pull: Pull, commit: str) -> list[bool]:
    """List each landing of `pull` on the trunk up to `commit` as True, each revert as False, latest first."""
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
    """Says whether the commit undoes a change. A revert of a revert lands it again."""
    prefix = re.match(r'(Revert "?|Back out ")*', message)
    return len(re.findall(r"Revert|Back out", prefix[0] if prefix else "")) % 2 == 1
