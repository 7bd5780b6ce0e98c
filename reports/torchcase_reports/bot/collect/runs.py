"""Picks the workflow runs that count for a pull request, out of all that GitHub lists for its head commit.

`workflows` is always the setting of that name. Its first entry is the workflow that runs the cases.
"""

import re
from collections.abc import Iterable, Sequence
from datetime import timedelta

from torchcase_reports.bot.github.records import Pull, WorkflowRun
from torchcase_reports.settings.ciflow import is_ciflow

# Runs for these events test a change on top of its base.
CHANGE_EVENTS = ("pull_request", "merge_group")
# Runs for these carry the default branch's commit without testing it. The bot's own are among them.
_NOT_ABOUT_THE_COMMIT = ("workflow_run", "issue_comment", "issues", "schedule")
# The cases workflow's `run-name`. GitHub lists every pull request of a run's branch, not the one it is for.
_RUN_ON = re.compile(r"torchcase on pull request (\d{1,10}): ")
# GitHub ends a cancelled run by force after this long.
_TIME_TO_STOP = timedelta(minutes=5)
_SHORTEST_HANG = timedelta(minutes=10)


def runs_for(pull: Pull, on_commit: Iterable[WorkflowRun], workflows: Sequence[str]) -> list[WorkflowRun]:
    """Keep the runs that belong to this pull request.

    Another pull request can have the same commit, or even the same branch, with a different base. Only the
    cases workflow names its pull request. Other runs are left out if their actor started only that other
    one's cases.
    """
    listed = [run for run in on_commit if run.event not in _NOT_ABOUT_THE_COMMIT and run.is_for(pull)]
    foreign = _of_another(pull, listed, workflows)
    own = {run.actor for run in listed if run.file == workflows[0] and run not in foreign}
    outsiders = {run.actor for run in foreign} - own - {pull.user}
    return [run for run in listed if run not in foreign and run.actor not in outsiders]


def _of_another(pull: Pull, runs: Iterable[WorkflowRun], workflows: Sequence[str]) -> list[WorkflowRun]:
    """Find the cases runs on this pull request's branch that name another pull request."""
    named = ((run, _RUN_ON.match(run.display_title)) for run in runs if run.file == workflows[0])
    return [run for run, name in named if name and int(name[1]) != pull.number and run.is_for(pull)]


def head_runs(pull: Pull, on_commit: Sequence[WorkflowRun], workflows: Sequence[str]) -> list[WorkflowRun]:
    """Pick the latest run of each workflow and event. One that was skipped or never approved hides none."""
    listed = runs_for(pull, on_commit, workflows)
    runs = [run for run in listed if not any(_displaced(run, other) for other in listed)]
    runs.sort(key=lambda run: (run.conclusion != "skipped", not run.awaits_approval, run.started, run.id))
    # A push starts the runs of every pull request from the branch. Any may be this one's, so all count.
    shared = {run.actor for run in _of_another(pull, on_commit, workflows)}
    in_doubt = [run for run in runs if run.actor in shared and run.file != workflows[0]]
    latest = {(run.path, run.event): run for run in runs}
    chosen = [run for run in runs if run in in_doubt or run is latest[run.path, run.event]]
    chosen.sort(key=lambda run: (run.event not in CHANGE_EVENTS, run.path, run.event))
    main = cases_run(chosen, workflows)
    if main and any(is_ciflow(label.name) for label in pull.labels):
        # This label asks for more cases than the earlier run had.
        unapproved = [run for run in runs if run.awaits_approval and run.path == main.path]
        chosen += [run for run in unapproved[-1:] if run.started > main.started]
    return chosen


def cases_run(runs: Iterable[WorkflowRun], workflows: Sequence[str]) -> WorkflowRun | None:
    """Find the run that tests the change with the cases workflow."""
    return next((run for run in runs if run.file == workflows[0] and run.event in CHANGE_EVENTS), None)


def may_have_hung(run: WorkflowRun, others: Iterable[WorkflowRun]) -> bool:
    """Says whether a cancelled run may have timed out. GitHub reports a timeout as a cancellation."""
    is_long = run.conclusion == "cancelled" and run.updated_at - run.started >= _SHORTEST_HANG
    return is_long and not any(_stopped_for(run, other) for other in others)


def _displaced(run: WorkflowRun, other: WorkflowRun) -> bool:
    """Says whether a concurrency group cancelled `run` for `other`, even if that started first."""
    if run.conclusion != "cancelled" or run.path != other.path:
        return False
    overlapped = other.has_verdict and other.updated_at >= run.started
    if not (other.is_under_way or overlapped):
        return False
    was_outlived = other.is_under_way or other.updated_at > run.updated_at
    return _stopped_for(run, other) or (was_outlived and run.event == other.event)


def _stopped_for(run: WorkflowRun, other: WorkflowRun) -> bool:
    return other.started <= run.updated_at <= other.started + _TIME_TO_STOP
