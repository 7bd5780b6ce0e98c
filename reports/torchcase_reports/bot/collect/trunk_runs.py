"""Finds the repository's own workflow runs on a trunk commit, and starts one where a baseline is missing."""

from collections.abc import Iterable
from datetime import datetime, timedelta
from functools import cache, partial
from itertools import islice

from torchcase_reports.bot.collect import artifacts
from torchcase_reports.bot.github.api import PAGE_SIZE, Refused, tolerating
from torchcase_reports.bot.github.records import WorkflowRun
from torchcase_reports.bot.github.repo import Repo

# A baseline is started only this soon after the run that needs it. Otherwise the first scheduled passes
# would start one for every old pull request.
START_WITHIN = timedelta(hours=2)


def is_trusted(run: WorkflowRun, repo: Repo) -> bool:
    """Says if only someone with write access can have caused the run. A fork's branch can be `main` too."""
    is_own = run.head_branch is not None and run.is_from(repo.name, run.head_branch)
    return is_own and run.event in ("push", "schedule", "workflow_dispatch")


class TrunkRuns:
    """The workflow runs of one branch. Each listing is fetched once."""

    def __init__(self, repo: Repo, branch: str) -> None:
        self._repo = repo
        self._branch = branch
        self.recent = cache(self._recent)
        self.uploads = cache(partial(artifacts.result_uploads, repo))
        self._listed = cache(lambda commit, workflow: list(repo.runs(workflow, head_sha=commit)))
        self._pushes = cache(lambda: repo.pushes(branch))
        self._start_once = cache(self._start)

    def _recent(self, workflow: str) -> list[WorkflowRun]:
        """List the workflow's latest trusted runs on the branch, the newest first."""
        listed = islice(self._repo.runs(workflow, branch=self._branch), PAGE_SIZE)
        return [run for run in listed if is_trusted(run, self._repo)]

    def on(self, commit: str, workflow: str) -> list[WorkflowRun]:
        """List the trusted runs on a commit, the latest with a verdict first.

        They may be from any branch, since one may have been cut from another.
        """
        runs = {run.id: run for run in self.recent(workflow) if run.commit == commit}
        if not any(run.has_verdict for run in runs.values()):
            runs |= {run.id: run for run in self._listed(commit, workflow) if is_trusted(run, self._repo)}
        return _best_first(run for run in runs.values() if run.commit == commit)

    def of_parent_pull(self, commit: str, workflow: str) -> WorkflowRun | None:
        """Find the run of the pull request whose head is this branch, as in a stack."""
        runs = (run for run in self._listed(commit, workflow) if run.event == "pull_request")
        own = (run for run in runs if run.has_verdict and run.is_from(self._repo.name, self._branch))
        return next(iter(_best_first(own)), None)

    def by_id(self, identifiers: Iterable[int]) -> list[WorkflowRun]:
        """Fetch runs by their ids, leaving out any that is not the branch's own."""
        runs = []
        for identifier in identifiers:
            with tolerating(404):
                runs.append(self._repo.run(identifier))
        return [run for run in runs if is_trusted(run, self._repo) and run.head_branch == self._branch]

    def tip_at(self, moment: datetime) -> str:
        """Return the commit that was the branch's tip then, or an empty string if that is too long ago."""
        return next((push.after for push in self._pushes() if push.timestamp <= moment), "")

    def has_results(self, run: WorkflowRun) -> bool:
        return any(not upload.expired for upload in self.uploads(run))

    def await_baseline(self, commit: str, failed: WorkflowRun) -> str | None:
        """Make sure that the workflow of `failed` runs on `commit`, unless that has been tried.

        Returns the address of the run to wait for, which is empty until GitHub lists it. None means not to
        wait.
        """
        runs = self.on(commit, failed.file)
        if under_way := next((run for run in runs if run.is_under_way), None):
            return under_way.html_url
        was_tried = any(run.event == "workflow_dispatch" and run.started >= failed.started for run in runs)
        is_late = not failed.is_under_way and self._repo.api.now() - failed.updated_at > START_WITHIN
        if was_tried or is_late or any(run.has_verdict and self.has_results(run) for run in runs):
            return None
        return self._start_once(commit, failed.file)

    def _start(self, commit: str, workflow: str) -> str | None:
        # A pull request's results name the commit, and a fork's code must never run as the trunk's.
        comparison = self._repo.compare(commit, self._branch)
        if comparison is None or not comparison.head_holds_base:
            return None

        def address() -> str:
            self.recent.cache_clear()
            runs = (run for run in self.recent(workflow) if run.commit == commit and run.is_under_way)
            return next((run.html_url for run in runs), "")

        try:
            # Any workflow can be started on the tip. An earlier commit needs the input.
            earlier = "" if comparison.status == "identical" else commit
            # The commit must have been the tip. A merge also brings in a fork's earlier, unreviewed commits.
            if earlier and all(push.after != earlier for push in self._pushes()):
                return None
            self._repo.dispatch(workflow, self._branch, lambda: bool(address()), earlier)
        except Refused as refusal:
            print(
                f"no baseline for {commit[:7]}: {refusal} Give {workflow} a `workflow_dispatch` trigger "
                "with the input `commit`, as `torchcase init` does."
            )
            return None
        print(f"started {workflow} on {commit[:7]} for a baseline")
        return address()


def _best_first(runs: Iterable[WorkflowRun]) -> list[WorkflowRun]:
    return sorted(runs, key=lambda run: (run.has_verdict, run.started, run.id), reverse=True)
