"""Sets the required check on the commits that GitHub's merge queue tests."""

import re
from datetime import timedelta
from itertools import islice

from msgspec.structs import replace

from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.api import PAGE_SIZE
from torchcase_reports.bot.github.records import Branch, WorkflowRun
from torchcase_reports.bot.publish import required_check
from torchcase_reports.bot.state import StateCollector
from torchcase_reports.render.headline import headline

# The longest that a queue can be set to wait for a check.
MAX_AGE = timedelta(hours=6)
MAX_GROUPS = 20
_BRANCH = re.compile(r"gh-readonly-queue/(.+)/pr-(\d+)-[0-9a-f]+")


def report(bot: Bot, run: WorkflowRun) -> bool:
    """Set the check for the run's merge group, and return whether it is still pending."""
    if not (found := _BRANCH.fullmatch(run.head_branch or "")):
        print("the run is not on a merge queue's branch")
        return False
    pull = bot.repo.pull(int(found[2]))
    group = replace(pull, head=Branch(found[0], run.head_sha, pull.base.repo), labels=())
    # The baseline is the trunk. The group's parent may be another queued pull request, and the queue can
    # merge both on this one's verdict, so that one's failures must not be excused.
    comparison = bot.repo.compare(found[1], run.head_sha)
    if comparison is None or comparison.merge_base_commit.sha == run.head_sha:
        print(f"#{pull.number} has left the merge queue")
        return False
    runs = list(bot.repo.runs(head_sha=run.head_sha))
    state = StateCollector(bot, group, runs).collect(comparison.merge_base_commit.sha)
    triage = state.triage
    # A failure takes the pull request out of the queue for good.
    is_sure = any(map(state.is_sure_to_block, triage.failures)) or any(gap.blocks for gap in triage.gaps)
    # GitHub may not list the cases' run yet. If it never does, the queue's own time limit ends the wait.
    is_listed = any(one.file == bot.settings.workflows[0] and one.is_for(group) for one in runs)
    can_report_failure = is_sure and is_listed
    verdict = "waiting" if triage.status == "blocked" and not can_report_failure else triage.status
    required_check.publish(bot, state, verdict)
    print(f"#{pull.number} in the merge queue at {run.head_sha[:7]}: {headline(triage)}")
    return verdict == "waiting"


def catch_up(bot: Bot) -> bool:
    """Set the checks that recent merge groups lack, and return whether any is still pending."""
    now = bot.repo.api.now()
    listed = islice(bot.repo.runs(bot.settings.workflows[0], event="merge_group"), PAGE_SIZE)
    groups = {run.head_sha: run for run in listed if now - run.created_at < MAX_AGE}
    is_pending = False
    for commit, run in islice(groups.items(), MAX_GROUPS):
        shown = required_check.ours(bot.repo.statuses(commit))
        if shown is None or shown.state == "pending":
            is_pending |= report(bot, run)
    return is_pending
