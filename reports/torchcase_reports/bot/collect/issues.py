"""Finds the open issues that bear on every pull request.

As in PyTorch's CI, `DISABLED <test>` and `UNSTABLE <job>` issues excuse failures, and one with the label `ci:
sev` declares an incident, which stops merges. The bot's own issues are found here too.
"""

import re
from collections.abc import Callable, Iterable
from functools import cached_property
from itertools import islice

from torchcase_reports.bot import markers
from torchcase_reports.bot.github.api import GitHubError
from torchcase_reports.bot.github.records import Issue
from torchcase_reports.bot.github.repo import Repo
from torchcase_reports.bot.markers import IssueMarker
from torchcase_reports.triage.inputs import UnstableIssue
from torchcase_reports.triage.record import Triage

SEV_LABEL = "ci: sev"
# Read in place of a search that failed.
MAX_PAGES = 10
_TITLE = re.compile(r"\s*(DISABLED|UNSTABLE)\s+(\S.*?)\s*")


class Issues:
    """The repository's open issues, fetched when first needed and with as few requests as possible."""

    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    @cached_property
    def _all(self) -> list[Issue] | None:
        """All open issues, or None if they fill more than a page: it is then cheaper to ask for each kind."""
        issues, more = next(self._repo.issues())
        return None if more else issues

    def _including(self, **query: str) -> list[Issue]:
        """Return at least the open issues that fit `query`. The caller must still filter them."""
        if self._all is not None:
            return _in_order(self._all)
        return _in_order(issue for page, _ in self._repo.issues(**query) for issue in page)

    @cached_property
    def sevs(self) -> list[Issue]:
        return list(filter(self._is_sev, self._including(labels=SEV_LABEL)))

    def _is_sev(self, issue: Issue) -> bool:
        """Says whether someone with write access declared it. An issue template lets anyone apply a label."""
        if all(label.name.lower() != SEV_LABEL for label in issue.labels):
            return False
        return self._repo.can_write(issue.user) or any(
            event.label and event.label.name.lower() == SEV_LABEL and self._repo.can_write(event.actor)
            for event in self._repo.events(issue.number)
            if event.event == "labeled"
        )

    @cached_property
    def own(self) -> list[tuple[Issue, IssueMarker]]:
        """The bot's own open issues with their markers, the oldest first."""
        login = self._repo.login
        return [
            (i, marker) for i in self._including(creator=login) if (marker := markers.read_issue(i, login))
        ]

    def reload(self) -> None:
        """Forget the listing, after the bot has opened an issue."""
        for name in ("_all", "own"):
            vars(self).pop(name, None)

    def excusing(
        self, decide: Callable[[list[UnstableIssue]], Triage], is_barred: Callable[[Issue], bool]
    ) -> list[UnstableIssue]:
        """Return the `DISABLED` and `UNSTABLE` issues that may excuse a failure.

        An issue needs an author with write access, and must not be barred. Checking that costs requests, so
        only those that `decide` would use are checked.
        """

        def may_excuse(issue: Issue) -> bool:
            return self._repo.can_write(issue.user) and not is_barred(issue)

        issues = list(self._unstable)
        while issues:
            result = decide(issues)
            used = {failure.url for failure in result.failures} | {notice.url for notice in result.notices}
            barred = {one for one in issues if one.url in used and not may_excuse(self._unstable[one])}
            if not barred:
                break
            issues = [one for one in issues if one not in barred]
        return issues

    @cached_property
    def _unstable(self) -> dict[UnstableIssue, Issue]:
        """People's `DISABLED` and `UNSTABLE` issues. The bot's own count only by the runs that they cite."""
        return {
            UnstableIssue("test" if title[1] == "DISABLED" else "job", title[2], issue.html_url): issue
            for issue in _in_order(self._search() if self._all is None else self._all)
            if (title := _TITLE.fullmatch(issue.title)) and not markers.read_issue(issue, self._repo.login)
        }

    def _search(self) -> list[Issue]:
        """Search by title, or else read the newest issues: the search has limits and outages of its own."""
        try:
            return list(self._repo.open_issues_titled("DISABLED", "UNSTABLE"))
        except GitHubError as error:
            print(f"reading the newest issues, since the search failed: {error}")
            return [issue for page, _ in islice(self._repo.issues(), MAX_PAGES) for issue in page]


def claims_to_fix(texts: Iterable[str], repository: str, number: int) -> bool:
    """Says whether a text has a closing keyword, such as "Fixes", for the issue.

    Unlike on GitHub, one keyword covers a whole list of issues: it is safer to lose an excuse than to keep
    one.
    """
    name = re.escape(repository)
    any_issue = r"(?:https?://\S{1,200}/issues/|[\w./-]{0,200}#|GH-)\d+"
    this_issue = rf"(?:https?://[^/\s]+/{name}/issues/|{name}#|#|GH-){number}\b"
    keyword = r"\b(?:close[sd]?|fix(?:e[sd])?|resolve[sd]?)\b[:*\s]*"
    claim = re.compile(
        rf"{keyword}(?:{any_issue}(?:,\s*and|,|\s+and)?\s+){{0,50}}{this_issue}", re.IGNORECASE
    )
    return any(claim.search(text) for text in texts)


def _in_order(issues: Iterable[Issue]) -> list[Issue]:
    return sorted((issue for issue in issues if issue.pull_request is None), key=lambda issue: issue.number)
