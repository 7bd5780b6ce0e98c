"""Shows a pull request's state in the live comment and the check run."""

from pathlib import Path

from torchcase_reports.bot import check
from torchcase_reports.bot.api import Refused
from torchcase_reports.bot.links import pull_links
from torchcase_reports.bot.markers import Live
from torchcase_reports.bot.repo import Repo
from torchcase_reports.bot.state import State
from torchcase_reports.bot.thread import Thread
from torchcase_reports.errors import UserError
from torchcase_reports.render.comment import (
    Link,
    Template,
    configured_links,
    configured_template,
    render_comment,
)
from torchcase_reports.render.headline import headline
from torchcase_reports.settings.bot import BotSettings
from torchcase_reports.settings.report import CommentSettings
from torchcase_reports.triage.record import Triage


def stays_silent(settings: BotSettings, triage: Triage, thread: Thread) -> bool:
    """Once the comment exists it is kept true, even by a quiet bot."""
    all_is_well = not triage.failures and all(gap.kind == "pending" for gap in triage.gaps)
    return settings.quiet and all_is_well and thread.live() is None


class Publisher:
    def __init__(self, repo: Repo, settings: BotSettings, report: CommentSettings, root: Path) -> None:
        self._repo = repo
        self._settings = settings
        self._report = report
        self._root = root
        # A broken template or a refused check run must not cost the comment. They fail the job at its end.
        self.set_up_error: UserError | None = None

    def publish(self, state: State, thread: Thread) -> None:
        pull, triage = state.pull, state.triage
        title = headline(triage)
        summary = self._render(state, check.MAX_SUMMARY)
        try:
            check.publish(self._repo, pull.head.sha, state.checks, triage.status, title, summary)
        except Refused as refusal:
            self.set_up_error = refusal
        done = "not needed"
        if not stays_silent(self._settings, triage, thread):
            baseline = state.base_commit if triage.status == "blocked" else ""
            done = thread.show(
                Live(pull.head.sha, triage.status, baseline, tuple(sev.number for sev in state.sevs)),
                lambda limit: self._render(state, limit),
                still_wanted=lambda: self._repo.pull(pull.number).head.sha == pull.head.sha,
            )
        print(f"#{pull.number} at {pull.head.sha[:7]}: {title} (comment {done})")

    def _render(self, state: State, limit: int) -> str:
        def render(template: Template | None) -> str:
            return render_comment(
                state.triage,
                links=[*configured_links(self._report), *pull_links(self._settings.links, state.pull)],
                sevs=[Link(sev.title, sev.html_url) for sev in state.sevs],
                details_url=state.triage.url,
                help_command=f"{self._settings.mention} help",
                footer="This comment is rebuilt whenever a job of this commit starts or ends.",
                template=template,
                limit=limit,
            )

        try:
            return render(configured_template(self._report, self._root))
        except UserError as error:
            self.set_up_error = error
            return render(None)
