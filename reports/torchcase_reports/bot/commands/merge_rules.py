"""Decides whether a pull request may merge, from its reviews, its CI results and the project's merge rules.

Nothing here talks to GitHub: `merge.py` fetches the facts.
"""

import re
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from datetime import datetime
from typing import Literal

from torchcase_reports.bot.collect.jobs import Job
from torchcase_reports.bot.github.records import (
    LONG_AGO,
    IssueEvent,
    Pull,
    Review,
    User,
    WorkflowRun,
    login_of,
)
from torchcase_reports.bot.markers import MergeMarker, digest
from torchcase_reports.bot.state import PullState
from torchcase_reports.settings.bot import MergeRule
from torchcase_reports.triage.record import Failure, Gap

MAX_EXCUSED = 10
DEFAULT_RULE = MergeRule("default")
# After one of these, what would land may not be what a reviewer saw, even if the head is the same.
_FORCE_PUSH = "head_ref_force_pushed"
BASE_CHANGES = ("base_ref_changed", "base_ref_force_pushed", "automatic_base_change_succeeded")

BlockerKind = Literal[
    "disabled",
    "closed",
    "draft",
    "other_base",
    "retargeted",
    "pushed",
    "withdrawn",
    "timed_out",
    "changes_requested",
    "no_rule",
    "too_many_files",
    "needs_approval",
    "stale_approval",
    "conflict",
    "sev",
    "failing",
    "many_excused",
    "too_many_ignored",
    "check_skipped",
    "github",
    "may_not_write",
    "changes_workflow",
    "pending",
]


@dataclass(frozen=True)
class Blocker:
    """A reason not to merge, with the tests, files or people that it is about."""

    kind: BlockerKind
    names: tuple[str, ...] = ()
    rule: str = ""

    @property
    def is_temporary(self) -> bool:
        """Says whether waiting can clear it."""
        return self.kind == "pending"


@dataclass(frozen=True)
class Approvals:
    """The reviews of a pull request, and what shows whether they are of its current head."""

    reviews: Sequence[Review]
    events: Sequence[IssueEvent]
    # The pull request's own runs on its head.
    runs: Sequence[WorkflowRun]
    can_write: Callable[[User | None], bool]
    commanded_at: datetime

    def of_head(self, pull: Pull) -> set[str]:
        """Return who approved the head before the command, with nothing rewritten since.

        A review names a commit, but GitHub can move it to a later one. So a run must show that this commit
        was the head by then. Only a force push brings a branch back, so it has been the head ever since.
        """
        pushed = self.latest(_FORCE_PUSH) or pull.created_at
        starts = [run.created_at for run in self.runs if run.event == "pull_request"]
        rebased = self.latest(*BASE_CHANGES) or LONG_AGO
        earlier = _latest_reviews(one for one in self.reviews if one.submitted_at <= self.commanded_at)
        return {
            login
            for login, review in earlier.items()
            if review.state == "APPROVED" and review.commit_id == pull.head.sha
            if rebased < review.submitted_at and any(pushed <= one < review.submitted_at for one in starts)
        }

    def latest(self, *kinds: str) -> datetime | None:
        return max((event.created_at for event in self.events if event.event in kinds), default=None)


def pull_blocker(pull: Pull, commit: str) -> Blocker | None:
    if not pull.is_open:
        return Blocker("closed")
    if pull.head.sha != commit:
        return Blocker("pushed")
    if pull.draft:
        return Blocker("draft")
    # The rules are the default branch's.
    if pull.base.repo and not pull.base.is_default:
        return Blocker("other_base", (pull.base.repo.default_branch,))
    return Blocker("conflict") if pull.mergeable is False else None


def failing_at(state: PullState, moment: datetime) -> dict[str, str]:
    """Return what had failed by `moment`, which `merge -i` ignores, as digests with their names."""
    ended = {job.name: job.ended for job in state.jobs}
    gaps = (gap for gap in state.triage.gaps if gap.blocks)
    problems: list[Failure | Gap] = [*state.triage.failures, *state.undecided, *gaps]
    return {_digest(one): _name(one) for one in problems if ended.get(_job(one), LONG_AGO) <= moment}


def decide(
    request: MergeMarker,
    state: PullState,
    rules: Sequence[MergeRule],
    files: Collection[str] | None,
    approvals: Approvals,
) -> Blocker | None:
    """Return what blocks the merge, if anything. `files` is None when GitHub cannot list them all."""
    latest = _latest_reviews(approvals.reviews)
    objectors = [login for login, review in latest.items() if review.state == "CHANGES_REQUESTED"]
    if counted := tuple(login for login in objectors if approvals.can_write(latest[login].user)):
        return Blocker("changes_requested", counted)
    rules = rules or [DEFAULT_RULE]
    covering = [rule for rule in rules if _covers(rule, files)]
    if not covering:
        return _no_rule(rules, files)
    unapproved = {rule: _approval_blocker(rule, state.pull, latest, approvals) for rule in covering}
    approved = [rule for rule, blocker in unapproved.items() if blocker is None]
    if not approved:
        return unapproved[covering[0]]
    if request.kind == "force":
        return None
    if state.sevs:
        return Blocker("sev", tuple(sev.title for sev in state.sevs))
    if blocker := _failure_blocker(state, set(request.ignored)):
        return blocker
    pending = _pending(state, set(request.ignored))
    blockers = [_check_blocker(rule, state.jobs, pending) for rule in approved]
    # One satisfied rule is enough, and one that only has to wait is the next best.
    return min(blockers, key=lambda found: (found is not None, found is not None and not found.is_temporary))


def matches(pattern: str, path: str) -> bool:
    """Match a path. `*` and `?` stay within a folder, `**` crosses folders, and `a/` takes all below."""
    pattern = pattern.removeprefix("/") + ("**" if pattern.endswith("/") else "")
    wildcards = {"**/": "(?:.*/)?", "**": ".*", "*": "[^/]*", "?": "[^/]"}
    parts = re.split(r"(\*\*/|\*\*|\*|\?)", pattern)
    return bool(re.fullmatch("".join(wildcards.get(p) or re.escape(p) for p in parts), path, re.DOTALL))


def _covers_path(rule: MergeRule, path: str) -> bool:
    hits = [pattern for pattern in rule.patterns if matches(pattern.removeprefix("!"), path)]
    return bool(hits) and not any(pattern.startswith("!") for pattern in hits)


def _covers(rule: MergeRule, files: Collection[str] | None) -> bool:
    if files is None:
        return "**" in rule.patterns and not any(pattern.startswith("!") for pattern in rule.patterns)
    return all(_covers_path(rule, path) for path in files)


def _no_rule(rules: Sequence[MergeRule], files: Collection[str] | None) -> Blocker:
    if files is None:
        return Blocker("too_many_files")
    misses = [Blocker("no_rule", tuple(p for p in files if not _covers_path(r, p)), r.name) for r in rules]
    return min(misses, key=lambda miss: len(miss.names))


def _latest_reviews(reviews: Iterable[Review]) -> dict[str, Review]:
    """Return each reviewer's latest verdict. As on GitHub, a review that only comments changes none."""
    verdicts = ("APPROVED", "CHANGES_REQUESTED", "DISMISSED")
    return {login_of(review.user): review for review in reviews if review.state in verdicts and review.user}


def _approval_blocker(
    rule: MergeRule, pull: Pull, latest: dict[str, Review], approvals: Approvals
) -> Blocker | None:
    named = {approver.removeprefix("@").lower() for approver in rule.approvers}
    counted = [
        login
        for login, review in latest.items()
        if review.state == "APPROVED" and login != login_of(pull.user)
        if (not named or login in named) and approvals.can_write(review.user)
    ]
    if not counted:
        return Blocker("needs_approval", tuple(sorted(named)), rule.name)
    return Blocker("stale_approval") if approvals.of_head(pull).isdisjoint(counted) else None


def _failure_blocker(state: PullState, ignored: Collection[str]) -> Blocker | None:
    failures = [failure for failure in state.triage.failures if _digest(failure) not in ignored]
    gaps = [gap for gap in state.triage.gaps if gap.blocks and _digest(gap) not in ignored]
    blocking: list[Failure | Gap] = [*filter(state.is_sure_to_block, failures), *gaps]
    if blocking:
        return Blocker("failing", tuple(map(_name, blocking)))
    # The limit is on what the bot excuses by its own judgement, not on what the project has set aside.
    excused = [failure for failure in failures if failure.class_ in ("flaky", "broken_trunk")]
    return Blocker("many_excused", tuple(map(_name, excused))) if len(excused) > MAX_EXCUSED else None


def _pending(state: PullState, ignored: Collection[str]) -> list[str]:
    jobs = [gap.name for gap in state.triage.gaps if gap.kind in ("pending", "awaiting_approval")]
    in_doubt = [*state.undecided, *(failure for failure in state.triage.failures if failure.blocks)]
    return [*jobs, *(_name(failure) for failure in in_doubt if _digest(failure) not in ignored)]


def _check_blocker(rule: MergeRule, ran: Sequence[Job], pending: list[str]) -> Blocker | None:
    found = {pattern: [job for job in ran if job.matches(pattern)] for pattern in rule.checks}
    if skipped := [pattern for pattern, jobs in found.items() if jobs and all(job.skipped for job in jobs)]:
        return Blocker("check_skipped", tuple(skipped), rule.name)
    waiting = [*pending, *(pattern for pattern, jobs in found.items() if not jobs)]
    return Blocker("pending", tuple(waiting)) if waiting else None


def _job(problem: Failure | Gap) -> str:
    return problem.name if isinstance(problem, Gap) else problem.outcome.job


def _name(problem: Failure | Gap) -> str:
    if isinstance(problem, Gap):
        return f"{problem.name} ({problem.kind.replace('_', ' ')})".strip()
    return problem.outcome.test


def _digest(problem: Failure | Gap) -> str:
    return digest(_job(problem), _name(problem), "" if isinstance(problem, Gap) else problem.outcome.label)
