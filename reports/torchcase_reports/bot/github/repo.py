"""Wraps each of GitHub's endpoints that the bot uses in one method."""

import re
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from datetime import datetime
from functools import cached_property
from itertools import islice
from urllib.parse import quote

from torchcase_reports.bot.github import records
from torchcase_reports.bot.github.api import PAGE_SIZE, Api, Happened, Refused, Unavailable, tolerating
from torchcase_reports.bot.github.records import (
    Artifact,
    CheckRun,
    Comment,
    Issue,
    Pull,
    User,
    WorkflowRun,
    login_of,
)
from torchcase_reports.errors import UserError

ACTIONS_LOGIN = "github-actions[bot]"
NAME = re.compile(r"[\w-]+/(?!\.+(?:$|[/#]))[\w.-]+", re.ASCII)
# Seconds between looks while GitHub works out whether a pull request merges cleanly.
MERGEABLE_POLLS = (1, 2, 4)
# Seconds between looks at a run that is being cancelled.
CANCEL_POLLS = (5, 5, 10, 10, 15, 15, 30, 30)
# Seconds allowed for a dispatched run to be listed.
RUN_DELAY = 5
_LAST_EDIT = "query($id: ID!) { node(id: $id) { ... on IssueComment { lastEditedAt } } }"


class Repo:
    """One GitHub repository. Permissions and a few listings are fetched once, and then remembered."""

    def __init__(self, api: Api, name: str, login: str = "") -> None:
        self.api = api
        self.name = name
        self._login = login
        self._path = f"/repos/{name}"
        self._permissions: dict[str, records.Permission] = {}
        # The run in the event that is being answered.
        self.event_run: WorkflowRun | None = None

    @cached_property
    def login(self) -> str:
        """The account that the token writes as."""
        if self.api.has_user:
            with tolerating(403, 404):
                return login_of(self.api.get("/user", User))
        return self._login.lower() or ACTIONS_LOGIN

    def wrong_login(self, author: User | None) -> UserError:
        """Make the error for when the bot's own new comment or issue has an unexpected author."""
        return UserError(
            f"the token writes as {login_of(author)}, not as {self.login}. "
            f'Set login = "{login_of(author)}" in [tool.torchcase.bot].'
        )

    @cached_property
    def metadata(self) -> records.Repository:
        return self.api.get(self._path, records.Repository)

    def permission(self, user: User | None) -> records.Permission:
        login = login_of(user)
        if login and login not in self._permissions:
            with tolerating(404):
                path = f"{self._path}/collaborators/{quote(login, safe='')}/permission"
                self._permissions[login] = self.api.get(path, records.Permission)
        return self._permissions.setdefault(login, records.Permission())

    def can_write(self, user: User | None) -> bool:
        return self.permission(user).permission in ("admin", "maintain", "write")

    # Pull requests

    def pull(self, number: int) -> Pull:
        return self.api.get(f"{self._path}/pulls/{number}", Pull)

    def settled_pull(self, number: int) -> Pull:
        """Fetch a pull request, waiting a few seconds for GitHub to work out `mergeable`."""
        pull = self.pull(number)
        for pause in MERGEABLE_POLLS:
            if pull.mergeable is not None or not pull.is_open:
                break
            time.sleep(pause)
            pull = self.pull(number)
        return pull

    @cached_property
    def open_pulls(self) -> list[Pull]:
        """The open pull requests, as they were when first asked for."""
        return list(self.api.every(f"{self._path}/pulls", Pull, state="open"))

    def pull_commits(self, number: int) -> list[records.Commit]:
        return list(self.api.every(f"{self._path}/pulls/{number}/commits", records.Commit))

    def changed_files(self, number: int) -> list[records.ChangedFile]:
        return list(self.api.every(f"{self._path}/pulls/{number}/files", records.ChangedFile))

    def reviews(self, number: int) -> list[records.Review]:
        return list(self.api.every(f"{self._path}/pulls/{number}/reviews", records.Review))

    def events(self, number: int) -> list[records.IssueEvent]:
        return list(self.api.every(f"{self._path}/issues/{number}/events", records.IssueEvent))

    def merge(self, number: int, sha: str, method: str) -> str:
        """Merge, and return the commit that landed. GitHub checks the head against `sha`, but no base."""
        path = f"{self._path}/pulls/{number}/merge"
        body = {"sha": sha, "merge_method": method}
        data = self.api.write("PUT", path, body, lambda: self.pull(number).merged_at is not None, once=True)
        return (
            self.api.convert(data, records.Merged, path).sha
            if data
            else self.pull(number).merge_commit_sha or ""
        )

    def commits(self, sha: str, since: datetime) -> Iterator[records.Commit]:
        return self.api.every(f"{self._path}/commits", records.Commit, sha=sha, since=_timestamp(since))

    def compare(self, base: str, head: str) -> records.Comparison | None:
        """Compare two commits or branches. Returns None if either is unknown or they share no history."""
        path = f"{self._path}/compare/{quote(base, safe='')}...{quote(head, safe='')}"
        with tolerating(404):
            return self.api.get(path, records.Comparison, per_page=1)
        return None

    def is_ancestor(self, commit: str, of: str) -> bool:
        """Says whether the branch or commit `of` holds `commit`."""
        comparison = self.compare(commit, of)
        return comparison is not None and comparison.head_holds_base

    def pushes(self, branch: str) -> list[records.Activity]:
        """List the branch's latest hundred pushes and merges, the newest first."""
        query = {"ref": f"refs/heads/{branch}", "per_page": PAGE_SIZE}
        return self.api.get(f"{self._path}/activity", list[records.Activity], **query)

    # Issues, comments and labels

    def issues(self, state: str = "open", **query: str) -> Iterator[tuple[list[Issue], bool]]:
        return self.api.pages(f"{self._path}/issues", Issue, state=state, **query)

    def add_issue(self, title: str, body: str, happened: Happened) -> Issue | None:
        return self.api.create(f"{self._path}/issues", {"title": title, "body": body}, Issue, happened)

    def edit_issue(self, issue: Issue, **fields: str) -> None:
        self.api.write("PATCH", f"{self._path}/issues/{issue.number}", fields)

    def open_issues_titled(self, *words: str) -> Iterator[Issue]:
        """Search for open issues with any of `words` in the title."""
        # Only the advanced search reads parentheses.
        query = f"repo:{self.name} is:issue is:open in:title ({' OR '.join(words)})"
        return self.api.every("/search/issues", Issue, "items", q=query, advanced_search="true")

    def comments(self, number: int) -> list[Comment]:
        return list(self.api.every(f"{self._path}/issues/{number}/comments", Comment))

    def comments_since(self, since: datetime) -> Iterator[Comment]:
        """List the recent comments of every issue and pull request, the latest change first."""
        path = f"{self._path}/issues/comments"
        return self.api.every(path, Comment, since=_timestamp(since), sort="updated", direction="desc")

    def add_comment(self, number: int, body: str, happened: Happened) -> Comment | None:
        return self.api.create(f"{self._path}/issues/{number}/comments", {"body": body}, Comment, happened)

    def edit_comment(self, comment: Comment, body: str) -> None:
        self.api.write("PATCH", f"{self._path}/issues/comments/{comment.id}", {"body": body})

    def delete_comment(self, comment: Comment) -> None:
        with tolerating(404):
            self.api.write("DELETE", f"{self._path}/issues/comments/{comment.id}", {})

    def was_edited(self, comment: Comment) -> bool:
        """Says whether the comment's text was edited. `updated_at` can move without that."""
        if comment.updated_at == comment.created_at:
            return False
        return self.api.node(_LAST_EDIT, comment.node_id, records.LastEdit).at is not None

    def thumbs_up(self, comment: Comment) -> None:
        self.api.write("POST", f"{self._path}/issues/comments/{comment.id}/reactions", {"content": "+1"})

    def gave_thumbs_up(self, comment: Comment) -> bool:
        path = f"{self._path}/issues/comments/{comment.id}/reactions"
        return bool(comment.reactions.thumbs_up) and any(
            login_of(reaction.user) == self.login
            for reaction in self.api.every(path, records.Reaction, content="+1")
        )

    def labels(self) -> list[str]:
        return [label.name for label in self.api.every(f"{self._path}/labels", records.Label)]

    def add_labels(self, number: int, names: Sequence[str]) -> None:
        self.api.write("POST", f"{self._path}/issues/{number}/labels", {"labels": list(names)})

    # Checks

    def check_runs(self, sha: str) -> list[CheckRun]:
        return list(self.api.every(f"{self._path}/commits/{sha}/check-runs", CheckRun, "check_runs"))

    def statuses(self, sha: str) -> list[records.Status]:
        return list(self.api.every(f"{self._path}/commits/{sha}/status", records.Status, "statuses"))

    def add_status(self, sha: str, status: records.Status) -> None:
        """Set a commit status. The latest of a context replaces the others, so a repeat does no harm."""
        body = {name: getattr(status, name) for name in ("context", "state", "target_url", "description")}
        self.api.write("POST", f"{self._path}/statuses/{sha}", body)

    # Actions

    def runs(self, workflow: str = "", **query: str) -> Iterator[WorkflowRun]:
        """List the runs that fit `query`, the newest first, of one workflow if its file is named.

        A filtered list can lag, so the event's run and the top of the unfiltered list bring it up to date.
        """

        def fits(run: WorkflowRun) -> bool:
            facts = {"branch": run.head_branch, "event": run.event, "head_sha": run.head_sha}
            return workflow in ("", run.file) and query.items() <= facts.items()

        listed = self._listed_runs(workflow, **query)
        snapshots = [*filter(fits, self._fresh_runs if query else ()), *islice(listed, PAGE_SIZE)]
        latest = {run.id: run for run in sorted(snapshots, key=lambda run: run.progress)}
        yield from sorted(latest.values(), key=lambda run: run.id, reverse=True)
        yield from (run for run in listed if run.id not in latest)

    @cached_property
    def _fresh_runs(self) -> list[WorkflowRun]:
        return [*filter(None, [self.event_run]), *islice(self._listed_runs(""), PAGE_SIZE)]

    def _listed_runs(self, workflow: str, **query: str) -> Iterator[WorkflowRun]:
        path = f"{self._workflow_path(workflow)}/runs" if workflow else f"{self._path}/actions/runs"
        # GitHub knows a workflow only once it has reached the default branch or run.
        with tolerating(404) if workflow else nullcontext():
            yield from self.api.every(path, WorkflowRun, "workflow_runs", exclude_pull_requests=True, **query)

    def run(self, identifier: int) -> WorkflowRun:
        return self.api.get(f"{self._path}/actions/runs/{identifier}", WorkflowRun)

    def jobs(self, run: WorkflowRun) -> list[CheckRun]:
        """List the jobs of the run's latest attempt, sorted by name."""
        listed = self.api.every(f"{self._path}/actions/runs/{run.id}/jobs", CheckRun, "jobs")
        return sorted(listed, key=lambda job: job.name)

    def artifacts(self, run: WorkflowRun) -> Iterator[Artifact]:
        return self.api.every(f"{self._path}/actions/runs/{run.id}/artifacts", Artifact, "artifacts")

    def download(self, artifact: Artifact, limit: int) -> bytes:
        return self.api.download(f"{self._path}/actions/artifacts/{artifact.id}/zip", limit)

    def cancel(self, run: WorkflowRun) -> None:
        # It may just have ended by itself.
        with tolerating(409):
            self.api.write("POST", f"{self._path}/actions/runs/{run.id}/cancel", {})

    def rerun(self, run: WorkflowRun, *, only_failed: bool) -> None:
        """Start a new attempt of a run.

        A re-run keeps the read-only token and the cache of the `pull_request` event. A dispatch would run a
        fork's code with the default branch's cache, so the bot never dispatches for a pull request.
        """

        def happened() -> bool:
            return self.run(run.id).run_attempt > run.run_attempt

        action = "rerun-failed-jobs" if only_failed else "rerun"
        try:
            self.api.write("POST", f"{self._path}/actions/runs/{run.id}/{action}", {}, happened)
        except Refused:
            # Someone else may have been quicker.
            if not happened():
                raise

    def restart(self, run: WorkflowRun) -> None:
        """Run every job again, first cancelling the run if it is under way."""
        if run.status != "completed":
            self.cancel(run)
            if not self.api.dry_run and self._wait_for_end(run).run_attempt > run.run_attempt:
                return
        self.rerun(run, only_failed=False)

    def _wait_for_end(self, run: WorkflowRun) -> WorkflowRun:
        for pause in CANCEL_POLLS:
            time.sleep(pause)
            now = self.run(run.id)
            if now.status == "completed" or now.run_attempt > run.run_attempt:
                return now
        raise Unavailable(f"{run.html_url} is slow to stop. A scheduled run will start it again.")

    def dispatch(self, workflow: str, branch: str, is_listed: Happened, commit: str = "") -> None:
        """Start a workflow on the branch's tip, or on `commit`, which it must then take as an input."""

        def happened() -> bool:
            time.sleep(RUN_DELAY)
            return is_listed()

        body = {"ref": branch, "inputs": {"commit": commit}} if commit else {"ref": branch}
        self.api.write("POST", f"{self._workflow_path(workflow)}/dispatches", body, happened)

    def workflow(self, workflow: str) -> records.Workflow:
        return self.api.get(self._workflow_path(workflow), records.Workflow)

    def switch_workflow(self, workflow: str, *, on: bool) -> None:
        self.api.write("PUT", f"{self._workflow_path(workflow)}/{'enable' if on else 'disable'}", {})

    def _workflow_path(self, workflow: str) -> str:
        return f"{self._path}/actions/workflows/{quote(workflow, safe='')}"


def _timestamp(moment: datetime) -> str:
    return moment.strftime("%Y-%m-%dT%H:%M:%SZ")
