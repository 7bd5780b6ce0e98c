"""Switches the scheduled workflows on and off.

A private repository pays for every scheduled run, so there the catch-up workflow is on only while something
may need it. In a public one, GitHub disables a schedule after 60 days without activity, and the bot enables
it again.
"""

from collections.abc import Callable
from datetime import datetime
from itertools import islice

from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.api import PAGE_SIZE, GitHubError
from torchcase_reports.bot.github.repo import Repo

CATCH_UP = "torchcase-catch-up.yml"
NIGHTLY = "torchcase-nightly.yml"


def enable_catch_up(bot: Bot) -> None:
    _enable(bot, CATCH_UP, "disabled_inactivity", "disabled_manually")


def run_scheduled(bot: Bot, work: Callable[[Bot], bool]) -> None:
    """Do a scheduled run's work, which returns whether any is left, and switch the schedule to suit."""
    repo = bot.repo
    is_private = _is_present(bot, CATCH_UP) and repo.metadata.private
    began = repo.api.now()
    _enable(bot, NIGHTLY, "disabled_inactivity")
    if work(bot):
        enable_catch_up(bot)
    elif is_private and repo.workflow(CATCH_UP).state == "active":
        repo.switch_workflow(CATCH_UP, on=False)
        if _had_event_since(repo, began):
            # That event's job found the schedule on, and counts on it.
            enable_catch_up(bot)
        else:
            print(f"nothing is waiting, so {CATCH_UP} is off until the next event or nightly run")


def _is_present(bot: Bot, workflow: str) -> bool:
    """Says whether the workflow's file exists. Deleting it is how a project stops a schedule."""
    return (bot.root / ".github/workflows" / workflow).is_file()


def _had_event_since(repo: Repo, moment: datetime) -> bool:
    bot_runs = (
        run for run in islice(repo.runs(), PAGE_SIZE) if run.event in ("workflow_run", "issue_comment")
    )
    return any(run.is_under_way or run.updated_at >= moment for run in bot_runs)


def _enable(bot: Bot, workflow: str, *from_states: str) -> None:
    try:
        if _is_present(bot, workflow) and bot.repo.workflow(workflow).state in from_states:
            bot.repo.switch_workflow(workflow, on=True)
    except GitHubError as error:
        # The event's own work matters more.
        print(f"{workflow} may be switched off: {error}")
