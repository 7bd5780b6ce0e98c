"""Reads the comments on one pull request, and posts or edits the bot's own so that each exists only once."""

from collections.abc import Callable, Iterable

from torchcase_reports.bot import markers
from torchcase_reports.bot.github.api import tolerating
from torchcase_reports.bot.github.records import Comment, login_of
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.bot.markers import AnswerMarker, CommentMarker, MergeMarker, ReportMarker
from torchcase_reports.render.comment import LIMIT


class CommentThread:
    """The comments on one pull request. The bot knows its own by their markers."""

    def __init__(self, repo: Repo, number: int, comments: Iterable[Comment] | None = None) -> None:
        self.repo = repo
        self.number = number
        self.comments = repo.comments(number) if comments is None else list(comments)

    def reload(self) -> None:
        self.comments = self.repo.comments(self.number)

    def marked(self) -> list[tuple[Comment, CommentMarker]]:
        """List the bot's own comments with their markers, the oldest first."""
        ordered = sorted(self.comments, key=lambda comment: comment.id)
        return [(c, marker) for c in ordered if (marker := markers.read(c, self.repo.login))]

    def report_marker(self) -> ReportMarker | None:
        """Return the marker of the results comment, if there is one."""
        return next((marker for _, marker in self.marked() if isinstance(marker, ReportMarker)), None)

    def comment(self, identifier: int) -> Comment | None:
        return next((found for found in self.comments if found.id == identifier), None)

    def has_reply(self, command: Comment) -> bool:
        return any(not isinstance(m, ReportMarker) and m.command == command.id for _, m in self.marked())

    def merges_under_way(self) -> list[MergeMarker]:
        """List the merges that have started and have no final reply, the latest command last."""
        found = [marker for _, marker in self.marked()]
        waiting = {
            m.command: m for m in found if isinstance(m, MergeMarker) and AnswerMarker(m.command) not in found
        }
        return [waiting[command] for command in sorted(waiting)]

    def show(
        self, marker: ReportMarker, render: Callable[[int], str], still_wanted: Callable[[], bool]
    ) -> str:
        """Make the results comment say what `render` gives for a size limit, and return what was done."""
        first_line = markers.line(marker)
        body = (first_line + render(LIMIT - len(first_line))).strip()
        self._drop_copies()
        existing = self.find(marker)
        if existing and markers.is_same_body(existing.body, body):
            return "unchanged"
        if not still_wanted():
            return "left alone"
        if existing:
            with tolerating(404):
                self.repo.edit_comment(existing, body)
                return "edited"
            self.comments.remove(existing)
        kept = self._add(marker, body)
        # If another job posted at the same moment, the comment that was kept may be that one's.
        if kept and kept.body.strip() != body and still_wanted():
            self.repo.edit_comment(kept, body)
        return "posted"

    def reply(self, marker: AnswerMarker | MergeMarker, text: str) -> None:
        if self.find(marker) is None:
            self._add(marker, markers.line(marker) + text)

    def find(self, marker: CommentMarker) -> Comment | None:
        wanted = markers.identity(marker)
        return next((c for c, found in self.marked() if markers.identity(found) == wanted), None)

    def _add(self, marker: CommentMarker, body: str) -> Comment | None:
        def happened() -> bool:
            self.reload()
            return self.find(marker) is not None

        added = self.repo.add_comment(self.number, body, happened)
        if added and login_of(added.user) != self.repo.login:
            # The bot would never find this comment again, and would post another on every event.
            self.repo.delete_comment(added)
            raise self.repo.wrong_login(added.user)
        if added:
            # Another job may have posted at the same moment, or a try that seemed lost may have landed.
            self.reload()
            self._drop_copies()
        return self.find(marker)

    def _drop_copies(self) -> None:
        """Delete duplicate comments. Every job keeps the oldest, so they agree without a lock."""
        seen = set()
        for comment, marker in self.marked():
            if markers.identity(marker) in seen:
                self.repo.delete_comment(comment)
                self.comments.remove(comment)
            seen.add(markers.identity(marker))
