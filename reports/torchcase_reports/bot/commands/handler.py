"""Does the bot's work on one pull request: answers commands, rebuilds the comment, and advances a merge."""

from collections.abc import Iterable
from functools import cache, cached_property

from torchcase_reports.bot.collect.runs import cases_run, head_runs
from torchcase_reports.bot.commands import replies
from torchcase_reports.bot.commands.merge import Merger
from torchcase_reports.bot.commands.parsing import AddLabels, Command, Malformed, MergePull
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.api import Refused
from torchcase_reports.bot.github.records import Comment, Pull, WorkflowRun, login_of
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.bot.markers import AnswerMarker
from torchcase_reports.bot.publish.comment import publish
from torchcase_reports.bot.publish.comment_thread import CommentThread
from torchcase_reports.bot.state import PullState, StateCollector
from torchcase_reports.settings.ciflow import is_ciflow
from torchcase_reports.triage.names import names_match

# The number of the hour's requests that is kept for people with write access. Anyone can comment, and merges
# and checks must go on.
KEPT_FOR_WRITERS = 500


def can_afford(repo: Repo, comment: Comment) -> bool:
    """Says whether enough of the hour's requests are left to answer the comment's author."""
    # The permission comes first, since its reply says how many requests are left.
    return repo.can_write(comment.user) or repo.api.requests_left >= KEPT_FOR_WRITERS


class PullHandler:
    """Acts on one pull request. Each method for a command returns whether that succeeded."""

    def __init__(self, bot: Bot, pull: Pull) -> None:
        self._bot = bot
        self._repo = bot.repo
        self._settings = bot.settings
        self._pull = pull
        self._published = cache(self._publish)

    @cached_property
    def thread(self) -> CommentThread:
        return CommentThread(self._repo, self._pull.number)

    @cached_property
    def _on_commit(self) -> list[WorkflowRun]:
        return list(self._repo.runs(head_sha=self._pull.head.sha))

    @property
    def runs(self) -> list[WorkflowRun]:
        return head_runs(self._pull, self._on_commit, self._settings.workflows)

    @property
    def _merger(self) -> Merger:
        return Merger(self._bot, self.thread)

    def refresh(self) -> PullState:
        """Rebuild the comment and the check, and take any merge as far as it can go."""
        state = self._published()
        self._merger.advance(state)
        return state

    def answer(self, comment: Comment, command: Command) -> None:
        """Carry out a command, unless it has been answered.

        The 👍 or the reply comes last: a scheduled run takes up a command that has neither.
        """
        current = self.thread.comment(comment.id) or comment
        if self.thread.has_reply(comment) or self._repo.gave_thumbs_up(current):
            print(f"#{self._pull.number}: comment {comment.id} has been answered")
            if isinstance(command, MergePull) and self.thread.merges_under_way():
                self.refresh()
            return
        try:
            succeeded = self._carry_out(comment, command)
        except Refused as refusal:
            # Trying again would meet the same refusal.
            self._reply(comment, replies.failed(str(refusal)))
            raise
        if succeeded:
            self._acknowledge(comment)
            if isinstance(command, MergePull):
                self.refresh()
        print(f"#{self._pull.number}: comment {comment.id} {'done' if succeeded else 'refused'}")

    def _publish(self) -> PullState:
        state = StateCollector(self._bot, self._pull, self._on_commit).collect()
        publish(self._bot, state, self.thread)
        return state

    def _carry_out(self, comment: Comment, command: Command) -> bool:
        if isinstance(command, Malformed):
            return self._reply(comment, replies.malformed(command, self._settings))
        if isinstance(command, AddLabels):
            return self._label(comment, command.names)
        if isinstance(command, MergePull):
            return self._merge(comment, command)
        if command.name == "help":
            self._reply(comment, replies.usage(self._settings))
            return True
        if not self._permits(comment, command.name, author_may=command.name == "refresh"):
            return False
        if command.name == "rerun":
            return self._rerun(comment)
        self.refresh()
        return True

    def _merge(self, comment: Comment, command: MergePull) -> bool:
        typed = {"plain": "merge", "ignore": "merge -i", "force": "merge -f"}[command.kind]
        if not self._permits(comment, typed, author_may=command.kind == "plain"):
            return False
        return self._merger.start(command, comment, self._published())

    def _label(self, comment: Comment, asked: Iterable[str]) -> bool:
        existing = {name.lower(): name for name in self._repo.labels()}
        names = [existing.get(name.lower(), name) for name in asked]
        if barred := self._barred_labels(comment, names):
            return self._reply(comment, replies.labels_not_permitted(barred))
        known = [name for name in names if name.lower() in existing]
        new = [name for name in known if name not in {label.name for label in self._pull.labels}]
        if new:
            self._repo.add_labels(self._pull.number, new)
        if any(map(is_ciflow, known)) and self._pull.is_open:
            run = cases_run(self.runs, self._settings.workflows)
            is_due = any(map(is_ciflow, new)) or (run and run.started < comment.created_at)
            # A run reads the labels when it starts, or when it gets the approval that it awaits.
            if run and is_due and not run.awaits_approval:
                try:
                    self._repo.restart(run)
                except Refused as refusal:
                    return self._reply(comment, replies.not_restarted(run.title, refusal.message))
                self._show_restart()
        if unknown := [name for name in names if name not in known]:
            return self._reply(comment, replies.unknown_labels(unknown, known, list(existing.values())))
        return True

    def _barred_labels(self, comment: Comment, names: list[str]) -> list[str]:
        if self._repo.can_write(comment.user) or self._repo.permission(comment.user).role_name == "triage":
            return []
        allowed = self._settings.author_labels if self._is_author(comment) else ()
        return [name for name in names if not any(names_match(pattern, name) for pattern in allowed)]

    def _rerun(self, comment: Comment) -> bool:
        state = StateCollector(self._bot, self._pull, self._on_commit).collect()
        started = False
        refusals = []
        earlier = (job.run for job in state.jobs if job.run and job.state == "failed")
        for run in dict.fromkeys((*self.runs, *earlier)):
            # A job that left no results can have succeeded, and GitHub would not count it among the failed.
            lacks_results = any(job.state == "missing" and job.run == run for job in state.jobs)
            whole = lacks_results or run.conclusion == "cancelled"
            # Running a fork's workflow again would stand in for the approval that it awaits.
            has_ended = run.status == "completed" and not run.awaits_approval
            has_failed = run.conclusion not in ("success", "skipped", "neutral")
            if run.run_attempt > 1 and run.started >= comment.created_at:
                started = True
            elif has_ended and (whole or has_failed):
                try:
                    self._repo.rerun(run, only_failed=not whole)
                    started = True
                except Refused as refusal:
                    refusals.append(replies.not_restarted(run.title, refusal.message))
        if started:
            self._show_restart()
        if refusals or not started:
            return self._reply(comment, "\n\n".join(refusals) or replies.NOTHING_TO_RERUN)
        return True

    def _show_restart(self) -> None:
        """Show the jobs as pending now, since a run that Actions' token starts may send no event."""
        del self._on_commit
        self._publish()

    def _is_author(self, comment: Comment) -> bool:
        return login_of(comment.user) == login_of(self._pull.user)

    def _permits(self, comment: Comment, typed: str, author_may: bool) -> bool:
        if (author_may and self._is_author(comment)) or self._repo.can_write(comment.user):
            return True
        return self._reply(comment, replies.not_permitted(typed, author_may))

    def _reply(self, comment: Comment, text: str) -> bool:
        """Reply to a command, and return False, for those that end with a reply in place of a 👍."""
        self.thread.reply(AnswerMarker(comment.id), text)
        return False

    def _acknowledge(self, comment: Comment) -> None:
        try:
            self._repo.thumbs_up(comment)
        except Refused as refusal:
            # The comment was deleted, or the conversation is locked. The work is done all the same.
            print(f"no reaction: {refusal}")
