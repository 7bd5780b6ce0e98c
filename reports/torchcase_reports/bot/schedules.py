"""Switches the scheduled workflows on and off.

A private repository pays a minute for every scheduled pass, so there the schedule runs only while something
may need it. In a public one, GitHub switches schedules off after 60 quiet days.
"""

from collections.abc import Callable
from datetime import datetime
from itertools import islice
from pathlib import Path

from torchcase_reports.bot.api import PAGE_SIZE, GitHubError
from torchcase_reports.bot.repo import Repo

CATCH_UP = "torchcase-catch-up.yml"
NIGHTLY = "torchcase-nightly.yml"


class Schedules:
    def __init__(self, repo: Repo, root: Path) -> None:
        self._repo = repo
        # Deleting a file is how a project stops its schedule.
        self._present = [
            name for name in (CATCH_UP, NIGHTLY) if (root / ".github/workflows" / name).is_file()
        ]

    def wake(self) -> None:
        self._switch_on(CATCH_UP, "disabled_inactivity", "disabled_manually")

    def run_pass(self, work: Callable[[], bool]) -> None:
        """`work` says whether anything is left for a later pass."""
        is_private = CATCH_UP in self._present and self._repo.facts.private
        began = self._repo.api.now()
        self._switch_on(NIGHTLY, "disabled_inactivity")
        if work():
            self.wake()
        elif is_private and self._repo.workflow(CATCH_UP).state == "active":
            self._repo.switch_workflow(CATCH_UP, on=False)
            if self._had_event_since(began):
                # That event's job found the schedule on, and counts on it.
                self.wake()
            else:
                print(f"nothing is waiting, so {CATCH_UP} is off until the next event or nightly run")

    def _had_event_since(self, moment: datetime) -> bool:
        return any(
            run.event in ("workflow_run", "issue_comment") and (run.is_under_way or run.updated_at >= moment)
            for run in islice(self._repo.runs(), PAGE_SIZE)
        )

    def _switch_on(self, workflow: str, *states: str) -> None:
        try:
            if workflow in self._present and self._repo.workflow(workflow).state in states:
                self._repo.switch_workflow(workflow, on=True)
        except GitHubError as error:
            # The event's own work matters more.
            print(f"{workflow} may be switched off: {error}")
