"""Implements `torchcase report --post`, which posts the results comment from any CI or a laptop."""

import contextlib
import os
import re
import sys
from collections.abc import Callable
from pathlib import Path

from torchcase_reports.bot.github.api import Api
from torchcase_reports.bot.github.records import Pull
from torchcase_reports.bot.github.repo import NAME, Repo
from torchcase_reports.bot.markers import ReportMarker
from torchcase_reports.bot.publish.comment import stays_silent
from torchcase_reports.bot.publish.comment_thread import CommentThread
from torchcase_reports.errors import UserError
from torchcase_reports.settings.bot import read_bot_settings
from torchcase_reports.triage.record import Triage


def post_report(
    target: str, triage: Triage, body: Callable[[int], str], *, dry_run: bool, root: Path
) -> None:
    """Post or update the comment on `OWNER/REPO#N`. `body` renders it within a size limit."""
    name, _, number = target.partition("#")
    if not (NAME.fullmatch(name) and re.fullmatch(r"[1-9][0-9]{0,9}", number)):
        raise UserError(f"--post {target!r}: expected OWNER/REPO#N, such as 'pytorch/pytorch#123'.")
    settings = read_bot_settings(root)
    if dry_run and not os.environ.get("GITHUB_TOKEN"):
        print(f"{target}: would post the comment. With GITHUB_TOKEN set, this says more.", file=sys.stderr)
        return
    with contextlib.redirect_stdout(sys.stderr):
        repo = Repo(Api.from_environment(os.environ, dry_run=dry_run), name, settings.login)
        pull = repo.pull(int(number))
        thread = CommentThread(repo, pull.number)
        commit = _commit(triage, pull)
        if stays_silent(settings, triage, thread):
            print(f"{target}: all is green, and `quiet` is set: nothing posted")
            return
        note = "" if commit == pull.head.sha else "> These results are not from the pull request's head.\n\n"
        done = thread.show(
            ReportMarker(commit, triage.status),
            lambda limit: note + body(limit - len(note)),
            still_wanted=lambda: not _shows_newer(thread, pull, commit),
        )
        because = ": it shows a newer commit's results" if done == "left alone" else ""
        print(f"{target}: comment {done}{because}{' (dry run)' if dry_run else ''}")


def _commit(triage: Triage, pull: Pull) -> str:
    """Return the commit that the results are for. JUnit files name none, and some CIs test the merge."""
    named = (triage.commit or os.environ.get("TORCHCASE_COMMIT", "")).lower()
    is_head = named == pull.merge_commit_sha or pull.head.sha.startswith(named)
    return pull.head.sha if is_head else re.sub(r"[^\w.-]", "", named, flags=re.ASCII)[:64]


def _shows_newer(thread: CommentThread, pull: Pull, commit: str) -> bool:
    """Says whether the comment already shows the results of a later commit than `commit`."""
    shown = thread.report_marker()
    if shown is None or commit in (shown.commit, pull.head.sha):
        return False
    # A commit that a force push removed is older than all that remain.
    order = [*(found.sha for found in thread.repo.pull_commits(pull.number)), pull.head.sha]

    def place(sha: str) -> int:
        return max((index for index, known in enumerate(order) if sha and known.startswith(sha)), default=-1)

    return place(shown.commit) > place(commit)
