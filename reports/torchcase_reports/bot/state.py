"""Works out a pull request's state from what GitHub holds now, fetching only what can change the answer."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from msgspec.structs import replace

from torchcase_reports.bot import jobs, plan, trunk
from torchcase_reports.bot.issues import Issues, claims_to_fix
from torchcase_reports.bot.markers import Disabled, RedTrunk, digest
from torchcase_reports.bot.records import Issue, Pull, Status, WorkflowRun
from torchcase_reports.bot.repo import Repo
from torchcase_reports.bot.runs import cases_run, head_runs
from torchcase_reports.settings.bot import BotSettings
from torchcase_reports.settings.ciflow import Flow
from torchcase_reports.settings.report import Unstable
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import Run, UnstableIssue
from torchcase_reports.triage.record import Aside, Failure, Gap, Triage


@dataclass(frozen=True)
class State:
    pull: Pull
    triage: Triage
    # The failures that the triage shows as awaiting their baseline.
    undecided: tuple[Failure, ...]
    seen: tuple[jobs.Seen, ...]
    # Every run on the head commit, whichever pull request it is for.
    on_commit: Sequence[WorkflowRun]
    statuses: tuple[Status, ...]
    sevs: tuple[Issue, ...]
    # The trunk commit that the results were built on, with or without a run of its own.
    base_commit: str
    # The ids of the runs that must reach their end before the pull request can be clear.
    awaited: tuple[int, ...]
    trunk_issue_url: str

    def is_sure_to_block(self, failure: Failure) -> bool:
        """For what cannot be undone, such as giving up a merge."""
        in_doubt = (seen.job.name for seen in self.seen if seen.may_be_allowed)
        return failure.blocks and failure.outcome.job not in in_doubt


class Inspector:
    def __init__(
        self, repo: Repo, settings: BotSettings, unstable: Unstable, flows: Mapping[str, Flow]
    ) -> None:
        self._repo = repo
        self._settings = settings
        self._flows = flows
        self.unstable = unstable
        self.issues = Issues(repo)
        self.trunk = cache(lambda branch: trunk.Trunk(repo, settings, branch))

    def inspect(self, pull: Pull, on_commit: Sequence[WorkflowRun], base_commit: str = "") -> State:
        """Without `base_commit`, the results say what they were built on."""
        runs = head_runs(pull, on_commit, self._settings.workflows)
        found = jobs.head_jobs(self._repo, pull, runs, self._settings)
        main = cases_run(runs, self._settings.workflows)
        seen = found.seen
        if main and main.has_verdict and not any(run.awaits_approval for run in runs):
            seen += tuple(plan.unplanned(pull.labels, self._flows, [one for one in seen if one.run is main]))
        head = Run(
            tuple(one.job for one in seen if not one.skipped), pull.head.sha, main.html_url if main else ""
        )
        if not base_commit and any(job.files or job.state == "failed" for job in head.jobs):
            base_commit = trunk.recorded_base(head.jobs, pull)
        run_of = {one.job.name: one.run for one in seen if one.run}
        bases = self.trunk(pull.base.ref).bases(base_commit, runs)
        result = self._triage(pull, head, bases, run_of, found.owners)
        if self._is_foreign(base_commit, pull, result):
            base_commit, bases = "", {}
            result = self._triage(pull, head, bases, run_of, found.owners)
        undecided = self._awaiting_baseline(pull, result, bases, run_of, main)
        unpassed = [one for one in found.ignored if one.job.state != "finished"]
        result = replace(
            _with_undecided(result, undecided),
            asides=(*result.asides, *(Aside("ignored_check", one.job.name) for one in unpassed)),
        )
        return State(
            pull=pull,
            triage=result,
            undecided=tuple(failure for failure, _ in undecided),
            seen=seen,
            on_commit=on_commit,
            statuses=found.statuses,
            sevs=tuple(self.issues.sevs),
            base_commit=base_commit,
            awaited=_awaited(result, run_of, unpassed),
            trunk_issue_url=self._trunk_issue_url(pull, result),
        )

    def _is_foreign(self, base_commit: str, pull: Pull, result: Triage) -> bool:
        """Changing a pull request's base starts no run, and what fails on the former base is no excuse."""
        if not (base_commit and result.failures) or base_commit == pull.base.sha:
            return False
        divergence = self._repo.compare(base_commit, pull.base.ref)
        return divergence is None or not divergence.head_holds_base

    def _triage(
        self,
        pull: Pull,
        head: Run,
        bases: Mapping[str, str],
        run_of: Mapping[str, WorkflowRun],
        owners: dict[str, str],
    ) -> Triage:
        base = self.trunk(pull.base.ref)
        baseline = base.baseline(bases, owners)
        history: list[Run] = []

        def decide(issues: Sequence[UnstableIssue]) -> Triage:
            return triage(head, baseline, history, unstable=self.unstable, issues=issues)

        result = decide(())
        if not result.failures and not result.gaps:
            return result
        if baseline and (failed := [f.outcome.job for f in result.failures if f.outcome.kind == "job"]):
            baseline = base.with_plain_jobs(baseline, sorted({run_of[j].file for j in failed if j in run_of}))
        is_claimed = self._claims_of(pull)
        issues = self.issues.excusing(decide, is_claimed)
        result = decide(issues)
        if blocked := [f.outcome for f in result.failures if f.blocks and f.outcome.kind != "job"]:
            history = base.history({outcome.job for outcome in blocked}, owners, baseline)
            cited = self._cited_runs(base, {digest(outcome.test) for outcome in blocked}, is_claimed)
            history += [base.results(runs, owners) for runs in cited]
            result = decide(issues)
        if any(f.evidence in ("fails_on_baseline", "flaky_on_trunk") for f in result.failures):
            # History can be newer than the baseline, so search from the branch's tip too.
            landed = trunk.landings(self._repo, pull, pull.base.ref)
            if landed:
                history = []
                held = (trunk.landings(self._repo, pull, commit) for commit in set(bases.values()) - {""})
                baseline = baseline and replace(baseline, holds_change=any(one and one[0] for one in held))
                result = decide(issues)
        return result

    def _claims_of(self, pull: Pull) -> Callable[[Issue], bool]:
        messages = cache(lambda: [commit.commit.message for commit in self._repo.pull_commits(pull.number)])

        def is_claimed(issue: Issue) -> bool:
            texts = [pull.title, pull.body or "", *messages()]
            return claims_to_fix(texts, self._repo.name, issue.number)

        return is_claimed

    def _cited_runs(
        self, base: trunk.Trunk, tests: set[str], is_claimed: Callable[[Issue], bool]
    ) -> list[list[WorkflowRun]]:
        """The trunk runs in the bot's own `DISABLED` issues, to be judged like any other history."""
        cited = [
            base.runs.by_id(marker.runs[:2])
            for issue, marker in (self.issues.own if self._settings.disable_flaky else ())
            if isinstance(marker, Disabled) and marker.test in tests and not is_claimed(issue)
        ]
        return [runs for runs in cited if len({run.commit for run in runs}) == 1]

    def _awaiting_baseline(
        self,
        pull: Pull,
        result: Triage,
        bases: Mapping[str, str],
        run_of: Mapping[str, WorkflowRun],
        main: WorkflowRun | None,
    ) -> list[tuple[Failure, str]]:
        """Each with the address of the run that will decide it."""

        @cache
        def deciding(run: WorkflowRun) -> str | None:
            if commit := bases.get(run.file):
                return self.trunk(pull.base.ref).runs.await_baseline(commit, run)
            # JUnit files do not say what they were built on. The cases' results will.
            return main.html_url if main and main.is_under_way else None

        lacking = [failure for failure in result.failures if failure.lacks_baseline]
        return [(one, url) for one in lacking if (url := deciding(run_of[one.outcome.job])) is not None]

    def _trunk_issue_url(self, pull: Pull, result: Triage) -> str:
        is_watched = pull.base.repo is not None and pull.base.ref == pull.base.repo.default_branch
        if not (is_watched and any(failure.class_ == "broken_trunk" for failure in result.failures)):
            return ""
        return next((issue.html_url for issue, marker in self.issues.own if isinstance(marker, RedTrunk)), "")


def _with_undecided(result: Triage, undecided: Sequence[tuple[Failure, str]]) -> Triage:
    """Shows them as something to wait for, not as failures that block."""
    moved = {id(failure) for failure, _ in undecided}
    gaps = (
        Gap(
            "awaiting_baseline",
            failure.outcome.test,
            "; ".join(f.message for f in failure.outcome.findings),
            url,
        )
        for failure, url in undecided
    )
    failures = tuple(failure for failure in result.failures if id(failure) not in moved)
    return replace(result, failures=failures, gaps=(*result.gaps, *gaps))


def _awaited(
    result: Triage, run_of: Mapping[str, WorkflowRun], ignored: Iterable[jobs.Seen]
) -> tuple[int, ...]:
    """A run with a job that is not waited for may go on after the verdict."""
    pending = {run_of.get(gap.name) for gap in result.gaps if gap.kind == "pending"}
    outlasting = {run_of.get(aside.name) for aside in result.asides} | {seen.run for seen in ignored}
    return tuple(sorted(run.id for run in pending - outlasting if run))
