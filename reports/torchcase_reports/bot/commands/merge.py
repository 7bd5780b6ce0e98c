"""Carries a merge from its command to its end. No job waits: each event takes it as far as it can go.

The merge is remembered in the marker of the bot's first reply. `merge_rules.py` says what blocks it.
"""

from datetime import timedelta
from itertools import islice

from msgspec.structs import replace

from torchcase_reports.bot.collect.runs import runs_for
from torchcase_reports.bot.commands import merge_rules, replies
from torchcase_reports.bot.commands.merge_rules import Approvals, Blocker
from torchcase_reports.bot.commands.parsing import MergePull, command_in
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.api import PAGE_SIZE, GitHubError, Refused, Unavailable
from torchcase_reports.bot.github.records import Comment, Pull, login_of
from torchcase_reports.bot.markers import AnswerMarker, MergeMarker
from torchcase_reports.bot.publish.comment_thread import CommentThread
from torchcase_reports.bot.state import PullState

MAX_WAIT = timedelta(hours=12)
# The most failures that `merge -i` ignores. Their digests must fit in one comment.
MAX_IGNORED = 2_000


class Merger:
    """Starts, checks and completes the merges that were asked for on one pull request."""

    def __init__(self, bot: Bot, thread: CommentThread) -> None:
        self.bot, self.repo, self.settings, self.thread = bot, bot.repo, bot.settings, thread

    def start(self, command: MergePull, comment: Comment, state: PullState) -> bool:
        """Reply that the merge has started, or why not. `advance` does the rest."""
        pull = state.pull
        ignored = merge_rules.failing_at(state, comment.created_at) if command.kind == "ignore" else {}
        request = MergeMarker(comment.id, pull.head.sha, command.kind, tuple(sorted(ignored)))
        is_too_many = len(ignored) > MAX_IGNORED
        blocker = Blocker("too_many_ignored") if is_too_many else self._blocker(request, comment, state)
        if blocker and not blocker.is_temporary:
            # Another job may have taken up this command, and even merged.
            self.thread.reload()
            if not self.thread.has_reply(comment):
                self._stop(request, blocker, started=False)
            return False
        text = replies.merge_started(request, command, list(ignored.values()), blocker, self.settings.mention)
        self.thread.reply(request, text)
        if self.repo.api.dry_run and blocker is None:
            self._merge(request, pull)
        return True

    def advance(self, state: PullState) -> None:
        """Complete, stop or go on waiting with the latest merge that is under way."""
        under_way = []
        for request in self.thread.merges_under_way():
            if comment := self._command_behind(request):
                under_way.append((request, comment))
            else:
                self._stop(request, Blocker("withdrawn"), started=True)
        for replaced, _ in under_way[:-1]:
            self.thread.reply(AnswerMarker(replaced.command), replies.MERGE_REPLACED)
        if not under_way:
            return
        request, comment = under_way[-1]
        pull = self.repo.settled_pull(state.pull.number)
        if _has_landed(request, pull):
            by_bot = login_of(pull.merged_by) == self.repo.login
            self._finish(request, pull, pull.merge_commit_sha or "", by_bot)
            return
        if pull.head.sha == request.commit != state.pull.head.sha:
            # This job's results are from before the push that the command followed.
            return
        blocker = merge_rules.pull_blocker(pull, request.commit) or self._blocker(request, comment, state)
        is_overdue = self.repo.api.now() - comment.created_at > MAX_WAIT
        if is_overdue and (not blocker or blocker.is_temporary):
            blocker = Blocker("timed_out", blocker.names if blocker else ())
        if blocker is None:
            self._merge(request, pull)
        elif not blocker.is_temporary and not _has_landed(request, self.repo.pull(pull.number)):
            self._stop(request, blocker, started=True)

    def _command_behind(self, request: MergeMarker) -> Comment | None:
        """Return the comment that the marker cites, if it asks for this merge and was never edited."""
        comment = self.thread.comment(request.command)
        command = command_in(comment, self.bot) if comment else None
        asks_for_it = isinstance(command, MergePull) and command.kind == request.kind
        return comment if comment and asks_for_it and not self.repo.was_edited(comment) else None

    def _blocker(self, request: MergeMarker, comment: Comment, state: PullState) -> Blocker | None:
        """Find what blocks the merge now. A marker can be forged, so all that it says is checked again."""
        if not self.settings.merge.enabled:
            return Blocker("disabled")
        is_authors_plain_merge = request.kind == "plain" and login_of(comment.user) == login_of(
            state.pull.user
        )
        if not (self.repo.can_write(comment.user) or is_authors_plain_merge):
            return Blocker("withdrawn")
        number, rules = state.pull.number, self.settings.merge.rules
        # In this order, a push that swaps the files while they are listed shows in the head or the events.
        files = self._files(state.pull) if rules else ()
        if blocker := merge_rules.pull_blocker(self.repo.pull(number), request.commit):
            return blocker
        reviews, events = self.repo.reviews(number), self.repo.events(number)
        runs = runs_for(state.pull, state.on_commit, self.settings.workflows)
        approvals = Approvals(reviews, events, runs, self.repo.can_write, comment.created_at)
        # A review does not name its base, and can come from a page that shows the diff against the former.
        if approvals.latest(*merge_rules.BASE_CHANGES) and not self.repo.can_write(comment.user):
            return Blocker("retargeted")
        failing = merge_rules.failing_at(state, comment.created_at) if request.kind == "ignore" else {}
        proven = replace(request, ignored=tuple(one for one in request.ignored if one in failing))
        blocker = merge_rules.decide(proven, state, rules, files, approvals)
        # Any request above may have waited for minutes, and the merge cannot name its base.
        return blocker or merge_rules.pull_blocker(self.repo.pull(number), request.commit)

    def _files(self, pull: Pull) -> list[str] | None:
        """List the changed files, a renamed one under both names. Returns None if there are too many."""
        listed = self.repo.changed_files(pull.number)
        # GitHub stops listing at 3,000.
        if len(listed) >= 3_000 and self.repo.pull(pull.number).changed_files > len(listed):
            return None
        return [name for file in listed for name in (file.filename, file.previous_filename) if name]

    def _merge(self, request: MergeMarker, pull: Pull) -> None:
        try:
            landed = self.repo.merge(pull.number, request.commit, self.settings.merge.method)
        except Refused as refusal:
            pull = self.repo.pull(pull.number)
            if _has_landed(request, pull):
                return
            if "base branch was modified" in refusal.message.lower():
                raise Unavailable(f"{refusal} The next event or scheduled run tries again.") from None
            blocker = self._explained(refusal, request, pull)
            self._stop(request, blocker, started=True)
            if refusal.status not in (405, 409) and blocker.kind != "changes_workflow":
                raise
        else:
            self._finish(request, pull, landed, by_bot=True)

    def _explained(self, refusal: Refused, request: MergeMarker, pull: Pull) -> Blocker:
        if pull.head.sha != request.commit:
            return Blocker("pushed")
        if refusal.status != 403:
            return Blocker("github", (refusal.message,))
        if workflows := [name for name in self._files(pull) or () if name.startswith(".github/workflows/")]:
            return Blocker("changes_workflow", tuple(workflows))
        return Blocker("may_not_write", (refusal.message,))

    def _finish(self, request: MergeMarker, pull: Pull, landed: str, by_bot: bool) -> None:
        """Start the trunk's workflows, and reply. The reply is last, so a job that is cut short is redone."""
        problems = []
        workflows = (*self.settings.workflows, *self.settings.merge.dispatch) if by_bot else ()
        for workflow in dict.fromkeys(workflows):
            try:
                self._start_trunk_run(workflow, pull, landed)
            except Refused as refusal:
                problems.append(f"{workflow}: {refusal.message}")
        self.thread.reply(AnswerMarker(request.command), replies.merged(request.commit, landed, problems))
        print(f"#{pull.number}: merged")
        if problems:
            raise GitHubError(
                f"merged, but could not start {'; '.join(problems)}. Add `workflow_dispatch` to its triggers."
            )

    def _start_trunk_run(self, workflow: str, pull: Pull, landed: str) -> None:
        """Start a workflow for the new commit's baseline. A push by Actions' token starts none."""
        merged_at = pull.merged_at or self.repo.api.now()

        def happened() -> bool:
            # A dispatch runs the branch's tip, which can have moved on.
            return any(
                run.commit == landed or (run.event == "workflow_dispatch" and run.created_at > merged_at)
                for run in islice(self.repo.runs(workflow, branch=pull.base.ref), PAGE_SIZE)
                if run.is_from(self.repo.name, pull.base.ref) and run.commit in (landed, run.head_sha)
            )

        if not happened():
            self.repo.dispatch(workflow, pull.base.ref, happened)

    def _stop(self, request: MergeMarker, blocker: Blocker, started: bool) -> None:
        text = replies.merge_refused(blocker, started, self.settings.mention)
        self.thread.reply(AnswerMarker(request.command), text)
        print(f"#{self.thread.number}: not merged ({blocker.kind.replace('_', ' ')})")


def _has_landed(request: MergeMarker, pull: Pull) -> bool:
    """Says whether the commit has been merged, perhaps by another job, which then replies too."""
    return pull.merged_at is not None and pull.head.sha == request.commit
