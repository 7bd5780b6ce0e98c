"""Sets the `torchcase` check, which branch protection can require.

It is a commit status, which belongs to no workflow run and so is never left behind in an old one. While it is
pending, the end of its address lists the runs that it waits for. That lets most events be answered without
working out the pull request's state.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import datetime

from msgspec.structs import replace

from torchcase_reports.bot.collect.jobs import REQUIRED_CHECK
from torchcase_reports.bot.collect.runs import runs_for
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.api import Refused
from torchcase_reports.bot.github.records import LONG_AGO, Pull, Status, WorkflowRun, login_of
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.bot.state import PullState
from torchcase_reports.render.headline import headline

MAX_DESCRIPTION = 140
MAX_AWAITED = 20
_STATES = {"blocked": "failure", "waiting": "pending", "clear": "success"}
_AWAITED = re.compile(r"#awaits((?:-\d{1,20})+)$")


def ours(statuses: Iterable[Status]) -> Status | None:
    return next((status for status in statuses if status.context == REQUIRED_CHECK), None)


def other_owner(repo: Repo, state: PullState, workflows: Sequence[str]) -> str:
    """Name the merge queue or other pull request that the commit's status belongs to, if there is one.

    Anyone can open a pull request at any commit. The status stays with a merge group, else with a writer's
    pull request from the repository's own branch, else with the one that had the commit first. Of those from
    one branch, only its owner's competes, or else the oldest.
    """
    pull, runs = state.pull, state.on_commit
    if any(run.event == "merge_group" for run in runs):
        return "the merge queue"
    rivals = [one for one in repo.open_pulls if one.head.sha == pull.head.sha and one.number != pull.number]

    def is_trusted(one: Pull) -> bool:
        return one.head.origin == repo.name.lower() and repo.can_write(one.user)

    def rank_on_branch(one: Pull) -> tuple[bool, bool, int]:
        is_owners = is_trusted(one) or one.head.origin.startswith(f"{login_of(one.user)}/")
        return not one.is_open, not is_owners, one.number

    def rank(one: Pull) -> tuple[bool, bool, bool, datetime, int]:
        first = min((other for other in (pull, *rivals) if other.head == one.head), key=rank_on_branch)
        had_it_by = min([one.updated_at, *(run.created_at for run in runs_for(one, runs, workflows))])
        return not one.is_open, one is not first, not is_trusted(one), had_it_by, one.number

    owner = min([pull, *rivals], key=rank) if rivals else pull
    return "" if owner is pull else f"#{owner.number}"


def publish(bot: Bot, state: PullState, verdict: str) -> None:
    """Set the status, unless it already says the same."""
    url, title = state.triage.url or state.pull.html_url, headline(state.triage)
    if verdict == "waiting" and state.awaited:
        url += "#awaits" + "".join(f"-{run}" for run in state.awaited[:MAX_AWAITED])
    description = title if len(title) <= MAX_DESCRIPTION else title[: MAX_DESCRIPTION - 1] + "…"
    wanted = Status(REQUIRED_CHECK, _STATES[verdict], url or None, description)
    shown = ours(state.statuses)
    if shown is None or replace(shown, updated_at=LONG_AGO) != wanted:
        try:
            bot.repo.add_status(state.pull.head.sha, wanted)
        except Refused as refusal:
            print("The required check is not reported. The bot's workflow needs `statuses: write`.")
            bot.deferred_error = refusal


def may_change(repo: Repo, run: WorkflowRun) -> bool:
    """Says whether the run's event can change anything: not if the check stays pending with no failure."""
    if run.conclusion not in (None, "success"):
        return True
    shown = ours(repo.statuses(run.head_sha))
    found = _AWAITED.search(shown.target_url or "") if shown and shown.state == "pending" else None
    awaited = set(map(int, found[1].split("-")[1:])) if found else set()
    if run.id not in awaited:
        return True
    if run.is_under_way:
        return False
    if awaited == {run.id}:
        return True
    # The event of a run that failed may have been dropped for this one.
    runs = [other for other in repo.runs(head_sha=run.head_sha) if other.id in awaited]
    all_is_well = all(other.is_under_way or other.conclusion == "success" for other in runs)
    return not (all_is_well and any(other.is_under_way for other in runs))
