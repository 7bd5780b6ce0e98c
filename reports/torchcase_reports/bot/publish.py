"""Shows a pull request's state in the live comment and the required check."""

from pathlib import Path

from msgspec.structs import replace

from torchcase_reports.bot import status, traces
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

_FOOTER = "This comment is rebuilt when a workflow fails, and when the last one ends."


def stays_silent(settings: BotSettings, triage: Triage, thread: Thread) -> bool:
    """Once the comment exists it is kept true, even by a quiet bot."""
    all_is_well = not triage.failures and all(gap.kind == "pending" for gap in triage.gaps)
    has_trace = any(aside.kind == "wrong_before_rerun" for aside in triage.asides)
    return settings.quiet and all_is_well and not has_trace and thread.live() is None


class Publisher:
    def __init__(self, repo: Repo, settings: BotSettings, report: CommentSettings, root: Path) -> None:
        self._repo = repo
        self._settings = settings
        self._report = report
        self._root = root
        # A broken template or a refused check must not cost the comment. They fail the job at its end.
        self.set_up_error: UserError | None = None

    def publish(self, state: State, thread: Thread) -> None:
        pull = state.pull
        footer = _FOOTER
        if owner := status.other_owner(self._repo, state, self._settings.workflows):
            footer = f"⚠️ This commit's `torchcase` check belongs to {owner}. Push a commit to get your own."
        else:
            self.publish_check(state, state.triage.status)
        live = thread.live()
        wrong = traces.wrong_results_so_far(self._repo, state, live[1] if live else None)
        triage = replace(state.triage, asides=(*traces.now_passing(wrong, state), *state.triage.asides))
        done = "not needed"
        if not stays_silent(self._settings, triage, thread):
            baseline = state.base_commit if triage.status == "blocked" or state.undecided else ""
            done = thread.show(
                Live(pull.head.sha, triage.status, baseline, tuple(sev.number for sev in state.sevs), wrong),
                lambda limit: self._render(state, triage, footer, limit),
                still_wanted=lambda: self._repo.pull(pull.number).head.sha == pull.head.sha,
            )
        print(f"#{pull.number} at {pull.head.sha[:7]}: {headline(triage)} (comment {done})")

    def publish_check(self, state: State, verdict: str) -> None:
        try:
            status.publish(self._repo, state, verdict)
        except Refused as refusal:
            print("The required check is not reported. The bot's workflow needs `statuses: write`.")
            self.set_up_error = refusal

    def _render(self, state: State, triage: Triage, footer: str, limit: int) -> str:
        def render(template: Template | None) -> str:
            return render_comment(
                triage,
                links=[*configured_links(self._report), *pull_links(self._settings.links, state.pull)],
                sevs=[Link(sev.title, sev.html_url) for sev in state.sevs],
                details_url=triage.url,
                trunk_issue_url=state.trunk_issue_url,
                help_command=f"{self._settings.mention} help",
                footer=footer,
                template=template,
                limit=limit,
            )

        try:
            return render(configured_template(self._report, self._root))
        except UserError as error:
            self.set_up_error = error
            return render(None)
