"""The required check as a check run, for a workflow whose token may not write statuses."""

from collections.abc import Iterable

from torchcase_reports.bot.records import CheckRun
from torchcase_reports.bot.repo import Repo

NAME = "torchcase"
EXTERNAL_ID = "torchcase-bot"
MAX_SUMMARY = 65_535
_CONCLUSIONS = {"blocked": "failure", "clear": "success"}


def is_ours(found: CheckRun) -> bool:
    """Not by its suite: GitHub files a check that Actions' token makes under any workflow's."""
    return found.name == NAME and found.external_id == EXTERNAL_ID


def publish(
    repo: Repo, commit: str, checks: Iterable[CheckRun], status: str, title: str, summary: str
) -> None:
    conclusion = _CONCLUSIONS.get(status)
    summary = summary.strip()
    fields: dict[str, object] = {"output": {"title": title, "summary": summary}}
    fields |= {"status": "completed", "conclusion": conclusion} if conclusion else {"status": "in_progress"}

    def is_current(found: CheckRun | None) -> bool:
        shown = found and (found.conclusion, found.output.title, (found.output.summary or "").strip())
        return shown == (conclusion, title, summary)

    existing = latest(checks)
    if is_current(existing):
        return
    # A completed check run cannot go back to running, but a newer one of its name replaces it.
    if existing and (conclusion or existing.conclusion is None):
        repo.edit_check_run(existing, fields)
    else:
        fields |= {"name": NAME, "head_sha": commit, "external_id": EXTERNAL_ID}
        repo.add_check_run(fields, lambda: is_current(latest(repo.check_runs(commit))))


def latest(checks: Iterable[CheckRun]) -> CheckRun | None:
    return max(filter(is_ours, checks), key=lambda found: found.id, default=None)
