"""Starts a pull request's jobs again.

A re-run keeps the read-only token and the cache of the `pull_request` event. A dispatch would run a fork's
code with the default branch's cache, so the bot never dispatches for a pull request.
"""

import time
from datetime import datetime

from torchcase_reports.bot.api import Unavailable
from torchcase_reports.bot.records import WorkflowRun
from torchcase_reports.bot.repo import Repo
from torchcase_reports.bot.state import State

# Seconds between looks at a run that is being cancelled.
CANCEL_POLLS = (5, 5, 10, 10, 15, 15, 30, 30)


def restart(repo: Repo, run: WorkflowRun) -> None:
    """Runs every job again, the plan included, which reads the labels anew."""
    if run.status != "completed":
        repo.cancel(run)
        for pause in () if repo.api.dry_run else CANCEL_POLLS:
            time.sleep(pause)
            now = repo.run(run.id)
            if now.run_attempt > run.run_attempt:
                return
            if now.status == "completed":
                break
        else:
            if not repo.api.dry_run:
                raise Unavailable(f"{run.html_url} is slow to stop. A scheduled run will start it again.")
    repo.rerun(run, only_failed=False)


def has_ended(run: WorkflowRun) -> bool:
    """Running a fork's workflow again would stand in for the approval that it awaits."""
    return run.status == "completed" and not run.awaits_approval


def has_restarted(run: WorkflowRun, since: datetime) -> bool:
    return run.run_attempt > 1 and run.started >= since


def lacks_results(state: State, run: WorkflowRun) -> bool:
    """Such a job can have succeeded, and GitHub would not count it among the failed."""
    return any(seen.job.state == "missing" and seen.run == run for seen in state.seen)
