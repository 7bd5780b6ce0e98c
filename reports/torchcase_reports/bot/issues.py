"""The open issues that bear on every pull request: `DISABLED`, `UNSTABLE` and `ci: sev`."""

import re
from collections.abc import Iterable
from functools import cached_property

from torchcase_reports.bot.records import Issue
from torchcase_reports.bot.repo import Repo
from torchcase_reports.triage.inputs import UnstableIssue

SEV_LABEL = "ci: sev"
_TITLE = re.compile(r"\s*(DISABLED|UNSTABLE)\s+(\S.*?)\s*")


class Issues:
    def __init__(self, repo: Repo) -> None:
        self._repo = repo

    @cached_property
    def _all(self) -> list[Issue] | None:
        """None if they fill more than a page: then it is cheaper to ask for each kind."""
        issues, more = next(self._repo.open_issues())
        return None if more else issues

    @cached_property
    def sevs(self) -> list[Issue]:
        issues = self._all
        if issues is None:
            issues = [issue for page, _ in self._repo.open_issues(labels=SEV_LABEL) for issue in page]
        return [i for i in _in_order(issues) if any(label.name.lower() == SEV_LABEL for label in i.labels)]

    @cached_property
    def unstable(self) -> dict[UnstableIssue, Issue]:
        """Whoever opened them."""
        issues = self._all
        if issues is None:
            issues = list(self._repo.search_open_issues("in:title DISABLED OR UNSTABLE"))
        return {
            UnstableIssue("test" if title[1] == "DISABLED" else "job", title[2], issue.html_url): issue
            for issue in _in_order(issues)
            if (title := _TITLE.fullmatch(issue.title))
        }


def claims_to_fix(texts: Iterable[str], repository: str, number: int) -> bool:
    """By GitHub's closing keywords, also before a list: leaving an excuse out is the safe side."""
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
