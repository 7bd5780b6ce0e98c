"""Works out a pull request's state: its jobs' results, triaged against the trunk's and the open issues.

Everything is read from GitHub anew for each event, but only as far as it can change the answer.
"""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from functools import cache, cached_property

from msgspec.structs import replace

from torchcase_reports.bot.collect import trunk
from torchcase_reports.bot.collect.issues import claims_to_fix
from torchcase_reports.bot.collect.jobs import Job, head_jobs, missing_for_labels
from torchcase_reports.bot.collect.runs import cases_run, head_runs
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.records import Issue, Pull, Status, WorkflowRun
from torchcase_reports.bot.markers import DisabledMarker, RedTrunkMarker, digest
from torchcase_reports.triage.decide import triage
from torchcase_reports.triage.inputs import Run, UnstableIssue
from torchcase_reports.triage.record import Failure, Gap, Notice, Triage


@dataclass(frozen=True)
class PullState:
    """What the comment, the required check and a merge need to know of a pull request."""

    pull: Pull
    triage: Triage
    # The failures that the triage shows as awaiting their baseline.
    undecided: tuple[Failure, ...]
    jobs: tuple[Job, ...]
    # Every run on the head commit, whichever pull request it is for.
    on_commit: Sequence[WorkflowRun]
    statuses: tuple[Status, ...]
    # The open `ci: sev` issues.
    sevs: tuple[Issue, ...]
    # The trunk commit that the results were built on, with or without a run of its own.
    base_commit: str
    # The ids of the runs that must reach their end before the pull request can be clear.
    awaited: tuple[int, ...]
    trunk_issue_url: str

    def is_sure_to_block(self, failure: Failure) -> bool:
        """Says whether it blocks, whatever is still running. Ask before a step that cannot be undone."""
        in_doubt = (job.name for job in self.jobs if job.may_be_allowed)
        return failure.blocks and failure.outcome.job not in in_doubt


class StateCollector:
    """Fetches what ran on a pull request's head, and triages it against the trunk."""

    def __init__(self, bot: Bot, pull: Pull, on_commit: Sequence[WorkflowRun]) -> None:
        self._bot = bot
        self._pull = pull
        self._on_commit = on_commit
        self._trunk = bot.trunk(pull.base.ref)
        self._runs = head_runs(pull, on_commit, bot.settings.workflows)
        self._cases_run = cases_run(self._runs, bot.settings.workflows)
        self._found = head_jobs(bot.repo, pull, self._runs, bot.settings)
        self._jobs = (*self._found.counted, *self._missing_for_labels())
        self._run_of = {job.name: job.run for job in self._jobs if job.run}

    def collect(self, base_commit: str = "") -> PullState:
        """Work out the state. Without `base_commit`, the results say what they were built on."""
        url = self._cases_run.html_url if self._cases_run else ""
        head = Run(tuple(job for job in self._jobs if not job.skipped), self._pull.head.sha, url)
        if not base_commit and any(job.files or job.state == "failed" for job in head.jobs):
            base_commit = trunk.recorded_base(head.jobs, self._pull)
        bases = self._trunk.bases(base_commit, self._runs)
        result = self._triage(head, bases)
        if (result.failures or result.changed_results) and self._is_of_former_base(base_commit):
            base_commit, bases = "", {}
            result = self._triage(head, bases)
        undecided = self._awaiting_baseline(result, bases)
        ignored = [job for job in self._found.ignored if job.state != "finished"]
        notices = (*result.notices, *(Notice("ignored_check", job.name) for job in ignored))
        result = replace(_with_undecided(result, undecided), notices=notices)
        return PullState(
            pull=self._pull,
            triage=result,
            undecided=tuple(failure for failure, _ in undecided),
            jobs=self._jobs,
            on_commit=self._on_commit,
            statuses=self._found.statuses,
            sevs=tuple(self._bot.issues.sevs),
            base_commit=base_commit,
            awaited=self._awaited(result, ignored),
            trunk_issue_url=self._trunk_issue_url(result),
        )

    def _missing_for_labels(self) -> Iterable[Job]:
        main = self._cases_run
        has_ended = main is not None and main.has_verdict
        if not has_ended or any(run.awaits_approval for run in self._runs):
            return ()
        cases = (job for job in self._found.counted if job.run is main)
        return missing_for_labels(self._pull.labels, self._bot.flows, cases)

    def _is_of_former_base(self, commit: str) -> bool:
        """Says whether the base branch lacks the commit. Changing a pull request's base starts no new run."""
        base = self._pull.base
        return commit not in ("", base.sha) and not self._bot.repo.is_ancestor(commit, base.ref)

    def _triage(self, head: Run, bases: Mapping[str, str]) -> Triage:
        """Triage in rounds. Each fetches further evidence only for the failures that are left."""
        repo, pull, owners = self._bot.repo, self._pull, self._found.owners
        baseline = self._trunk.baseline(bases, owners)
        history: list[Run] = []
        settings = self._bot.report_settings

        def decide(issues: Sequence[UnstableIssue]) -> Triage:
            return triage(
                head,
                baseline,
                history,
                unstable=settings.unstable,
                issues=issues,
                changed_results=settings.report.changed_results,
            )

        result = decide(())
        if not result.failures and not result.gaps:
            return result
        failed_jobs = [f.outcome.job for f in result.failures if f.outcome.kind == "job"]
        if baseline and failed_jobs:
            workflows = {self._run_of[job].file for job in failed_jobs if job in self._run_of}
            baseline = self._trunk.with_plain_jobs(baseline, sorted(workflows))
        issues = self._bot.issues.excusing(decide, self._claims_to_fix)
        result = decide(issues)
        if blocked := [f.outcome for f in result.failures if f.blocks and f.outcome.kind != "job"]:
            history = self._trunk.history({outcome.job for outcome in blocked}, owners, baseline)
            cited = self._cited_runs({digest(outcome.test) for outcome in blocked})
            history += [self._trunk.results(runs, owners) for runs in cited]
            result = decide(issues)
        is_excused_by_trunk = any(
            f.evidence in ("fails_on_baseline", "flaky_on_trunk") for f in result.failures
        )
        # If this change has landed before, it may be what broke the trunk. History can be newer than the
        # baseline, so the search starts from the branch's tip.
        if is_excused_by_trunk and trunk.landings(repo, pull, pull.base.ref):
            history = []
            held = (trunk.landings(repo, pull, commit) for commit in set(bases.values()) - {""})
            baseline = baseline and replace(baseline, holds_change=any(one and one[0] for one in held))
            result = decide(issues)
        return result

    @cached_property
    def _commit_messages(self) -> list[str]:
        return [one.commit.message for one in self._bot.repo.pull_commits(self._pull.number)]

    def _claims_to_fix(self, issue: Issue) -> bool:
        texts = [self._pull.title, self._pull.body or "", *self._commit_messages]
        return claims_to_fix(texts, self._bot.repo.name, issue.number)

    def _cited_runs(self, tests: set[str]) -> list[list[WorkflowRun]]:
        """Fetch the trunk runs that the bot's `DISABLED` issues cite, to be judged like any other history."""
        if not self._bot.settings.disable_flaky:
            return []
        cited = [
            self._trunk.runs.by_id(marker.runs[:2])
            for issue, marker in self._bot.issues.own
            if isinstance(marker, DisabledMarker) and marker.test in tests and not self._claims_to_fix(issue)
        ]
        return [runs for runs in cited if len({run.commit for run in runs}) == 1]

    def _awaiting_baseline(self, result: Triage, bases: Mapping[str, str]) -> list[tuple[Failure, str]]:
        """Find the failures that a run under way will decide, each with that run's address."""

        @cache
        def deciding(run: WorkflowRun) -> str | None:
            if commit := bases.get(run.file):
                return self._trunk.runs.await_baseline(commit, run)
            # JUnit files do not say what they were built on. The cases' results will.
            return self._cases_run.html_url if self._cases_run and self._cases_run.is_under_way else None

        urls = [
            (one, deciding(self._run_of[one.outcome.job])) for one in result.failures if one.lacks_baseline
        ]
        return [(failure, url) for failure, url in urls if url is not None]

    def _awaited(self, result: Triage, ignored: Iterable[Job]) -> tuple[int, ...]:
        """List the pending runs, less those with a job that is not waited for and may outlast the verdict."""
        pending = {self._run_of.get(gap.name) for gap in result.gaps if gap.kind == "pending"}
        outlasting = {self._run_of.get(notice.name) for notice in result.notices} | {
            job.run for job in ignored
        }
        return tuple(sorted(run.id for run in pending - outlasting if run))

    def _trunk_issue_url(self, result: Triage) -> str:
        if self._pull.base.is_default and any(one.class_ == "broken_trunk" for one in result.failures):
            for issue, marker in self._bot.issues.own:
                if isinstance(marker, RedTrunkMarker):
                    return issue.html_url
        return ""


def _with_undecided(result: Triage, undecided: Sequence[tuple[Failure, str]]) -> Triage:
    """Show these failures as something to wait for, not as failures that block."""
    gaps = list(result.gaps)
    for failure, url in undecided:
        reason = "; ".join(finding.message for finding in failure.outcome.findings)
        gaps.append(Gap("awaiting_baseline", failure.outcome.test, reason, url))
    moved = {id(failure) for failure, _ in undecided}
    failures = tuple(failure for failure in result.failures if id(failure) not in moved)
    return replace(result, failures=failures, gaps=tuple(gaps))
