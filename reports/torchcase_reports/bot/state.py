"""Works out a pull request's state from what GitHub holds now, fetching only what can change the answer."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from torchcase_reports.bot import jobs, trunk
from torchcase_reports.bot.issues import Issues, claims_to_fix
from torchcase_reports.bot.records import CheckRun, Issue, Pull, WorkflowRun, login_of
from torchcase_reports.bot.repo import Repo
from torchcase_reports.settings.bot import BotSettings
from torchcase_reports.settings.report import Unstable
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import Run, UnstableIssue
from torchcase_reports.triage.record import Triage


@dataclass(frozen=True)
class State:
    pull: Pull
    triage: Triage
    seen: tuple[jobs.Seen, ...]
    checks: tuple[CheckRun, ...]
    sevs: tuple[Issue, ...]
    # The trunk commit that the results were built on, with or without a run of its own.
    base_commit: str


class Inspector:
    def __init__(self, repo: Repo, settings: BotSettings, unstable: Unstable) -> None:
        self._repo = repo
        self._settings = settings
        self._unstable = unstable
        self.issues = Issues(repo)
        self._trunk = cache(lambda branch: trunk.Trunk(repo, settings, branch))

    def inspect(self, pull: Pull, runs: Sequence[WorkflowRun]) -> State:
        checks = self._repo.check_runs(pull.head.sha)
        found = jobs.head_jobs(self._repo, pull, runs, checks, self._settings.workflows)
        url = found.cases_run.html_url if found.cases_run else ""
        head = Run(tuple(seen.job for seen in found.seen if not seen.skipped), pull.head.sha, url)
        has_outcomes = any(job.files or job.state == "failed" for job in head.jobs)
        base_commit = trunk.recorded_base(head.jobs, pull) if has_outcomes else ""
        result = self._triage(pull, runs, head, base_commit, found.owners)
        return State(pull, result, found.seen, tuple(checks), tuple(self.issues.sevs), base_commit)

    def _triage(
        self, pull: Pull, runs: Sequence[WorkflowRun], head: Run, base_commit: str, owners: dict[str, str]
    ) -> Triage:
        base = self._trunk(pull.base.ref)
        baseline = base.baseline(base_commit, owners)
        history: list[Run] = []
        issues: list[UnstableIssue] = []

        def decide() -> Triage:
            return triage(head, baseline, history, unstable=self._unstable, issues=issues)

        result = decide()
        if not result.failures and not any(gap.blocks for gap in result.gaps):
            return result
        if baseline and (failed := [f.outcome.job for f in result.failures if f.outcome.kind == "job"]):
            files = {run.file for run in runs if any(job.startswith(f"{run.title} / ") for job in failed)}
            baseline = base.with_plain_jobs(baseline, sorted(files))
        result = self._with_issues(pull, issues, decide)
        if blocked := {f.outcome.job for f in result.failures if f.blocks and f.outcome.kind != "job"}:
            history = base.history(blocked, owners, baseline)
            result = decide()
        if any(f.evidence in ("fails_on_baseline", "flaky_on_trunk") for f in result.failures):
            # History can be newer than the baseline, so search from the branch's tip too.
            landed = trunk.landings(self._repo, pull, pull.base.ref)
            if landed:
                history = []
                held = trunk.landings(self._repo, pull, base_commit) if baseline else []
                baseline = baseline and replace(baseline, holds_change=bool(held and held[0]))
                result = decide()
        return result

    def _with_issues(self, pull: Pull, issues: list[UnstableIssue], decide: Callable[[], Triage]) -> Triage:
        """Fills `issues` with those that may excuse something here. Checking one costs requests, so only
        those that triage would use are checked."""
        candidates = self.issues.unstable
        issues += candidates
        texts = cache(lambda: [commit.commit.message for commit in self._repo.pull_commits(pull.number)])

        def may_excuse(issue: Issue) -> bool:
            return (
                not claims_to_fix([pull.title, pull.body or ""], self._repo.name, issue.number)
                and self._repo.permission(login_of(issue.user)).writes
                and not claims_to_fix(texts(), self._repo.name, issue.number)
            )

        while True:
            result = decide()
            used = {failure.url for failure in result.failures if failure.evidence == "unstable_issue"}
            barred = {issue for issue in issues if issue.url in used and not may_excuse(candidates[issue])}
            if not barred:
                return result
            issues[:] = [issue for issue in issues if issue not in barred]
