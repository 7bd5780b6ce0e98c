"""Opens, edits and closes the bot's own issues, so that each exists once however often it is asked for."""

from torchcase_reports.bot import markers
from torchcase_reports.bot.collect.issues import Issues
from torchcase_reports.bot.github.records import Issue, login_of
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.bot.markers import DisabledMarker, IssueMarker


class OwnIssues:
    """The issues that the bot has opened, each known by its marker."""

    def __init__(self, repo: Repo, issues: Issues) -> None:
        self._repo = repo
        self._issues = issues

    def markers(self) -> list[IssueMarker]:
        """Return the markers of the open issues. Where there are copies, the oldest counts."""
        found: dict[str, IssueMarker] = {}
        for _, marker in self._issues.own:
            found.setdefault(_identity(marker), marker)
        return list(found.values())

    def show(self, marker: IssueMarker, title: str, text: str) -> None:
        """Open the issue, or bring its text up to date."""
        body = markers.line(marker) + text
        if not self._copies(marker) and not self._was_dismissed(marker):
            self._open(marker, title, body)
        copies = self._copies(marker)
        # Every job keeps the oldest, so they agree without a lock.
        for issue in copies[:1]:
            if not markers.is_same_body(issue.body or "", body):
                self._repo.edit_issue(issue, body=body)
        for issue in copies[1:]:
            self._repo.edit_issue(issue, state="closed", state_reason="not_planned")

    def update_marker(self, marker: IssueMarker) -> None:
        """Store a new marker in the issue, and change nothing that a reader sees."""
        for issue in self._copies(marker):
            self._repo.edit_issue(issue, body=markers.line(marker) + _text(issue))

    def close(self, marker: IssueMarker, news: str) -> None:
        """Close the issue, with `news` above what it said."""
        for issue in self._copies(marker):
            body = f"{markers.line(marker)}{news}\n\n---\n\n{_text(issue)}"
            self._repo.edit_issue(issue, state="closed", body=body)

    def _copies(self, marker: IssueMarker) -> list[Issue]:
        return [issue for issue, found in self._issues.own if _identity(found) == _identity(marker)]

    def _was_dismissed(self, marker: IssueMarker) -> bool:
        """Says whether someone has closed the issue for these very runs."""
        closed, _ = next(self._repo.issues("closed", creator=self._repo.login, sort="updated"))
        found = (markers.read_issue(issue, self._repo.login) for issue in closed)
        return any(one and (_identity(one), one.runs) == (_identity(marker), marker.runs) for one in found)

    def _open(self, marker: IssueMarker, title: str, body: str) -> None:
        def is_there() -> bool:
            self._issues.reload()
            return bool(self._copies(marker))

        added = self._repo.add_issue(title, body, is_there)
        if added and login_of(added.user) != self._repo.login:
            self._repo.edit_issue(added, state="closed", state_reason="not_planned")
            raise self._repo.wrong_login(added.user)
        # Another job may have opened one at the same moment.
        self._issues.reload()


def _text(issue: Issue) -> str:
    return (issue.body or "").partition("\n")[2]


def _identity(marker: IssueMarker) -> str:
    return f"disabled {marker.test}" if isinstance(marker, DisabledMarker) else "trunk"
