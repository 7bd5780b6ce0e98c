"""Makes up, on a schedule, for events that never came or whose job failed.

A pass looks for unanswered commands, waiting merges and stale comments, within a budget of API requests.
"""

from collections.abc import Callable, Iterable, Sequence
from datetime import datetime, timedelta
from functools import partial
from itertools import islice, takewhile, zip_longest

from torchcase_reports.bot.collect.runs import cases_run
from torchcase_reports.bot.commands.handler import PullHandler, can_afford
from torchcase_reports.bot.commands.merge import MAX_WAIT
from torchcase_reports.bot.commands.parsing import Command, command_in
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.api import PAGE_SIZE, GitHubError, Refused
from torchcase_reports.bot.github.records import Comment, Pull, WorkflowRun
from torchcase_reports.bot.markers import ReportMarker
from torchcase_reports.bot.publish.comment_thread import CommentThread
from torchcase_reports.bot.steps import merge_queue
from torchcase_reports.bot.trunk_issues.red_trunk import update_trunk_issues
from torchcase_reports.triage.grouping import grouped

PERIOD = timedelta(minutes=15)
# No task starts after this many requests, so four passes leave room for events in the hourly 1,000.
BUDGET = 120
# Nor when fewer than this many are left in the hour.
RESERVE = 200
# How many pull requests with no sign of a change each pass updates all the same, in turn.
ROTATION = 4
# Older comments and runs are not read.
MEMORY = timedelta(hours=24)
RECENT = timedelta(hours=2)
# A younger command is probably in the hands of its own job.
GRACE = timedelta(minutes=5)
MAX_ERRORS = 3
MAX_COMMENTS = 10 * PAGE_SIZE
MAX_RUNS = 3 * PAGE_SIZE


def catch_up(bot: Bot) -> bool:
    """Do one pass, and return whether anything is left for a later one."""
    pulls = {pull.number: pull for pull in bot.repo.open_pulls}
    now = bot.repo.api.now()
    threads = _recent_threads(bot, now)
    commands = {number: _lost_commands(bot, thread, now) for number, thread in threads.items()}
    urgent = [number for number, thread in threads.items() if commands[number] or thread.merges_under_way()]
    listed = islice(bot.repo.runs(event="pull_request"), MAX_RUNS)
    runs = list(takewhile(lambda run: now - run.created_at < MEMORY, listed))
    # A run that the bot dispatched may send no event when it ends.
    dispatched = list(islice(bot.repo.runs(event="workflow_dispatch"), PAGE_SIZE))
    dispatched = [run for run in dispatched if run.file in bot.settings.workflows]
    stale = _stale(bot, pulls.values(), threads, runs, dispatched)
    turn = int(now.timestamp() // PERIOD.total_seconds()) * ROTATION
    in_turns = zip_longest(_rotated(stale, turn), _rotated(pulls, turn)[:ROTATION])
    due = [*_rotated(urgent, turn), *(number for pair in in_turns for number in pair if number)]
    updates = [(f"#{n}", partial(_update_pull, bot, n, commands.get(n, []))) for n in dict.fromkeys(due)]
    chores = [
        ("the merge queue", partial(merge_queue.catch_up, bot)),
        ("the trunk", partial(_update_trunk_issues, bot)),
    ]
    # A backlog of comments must not starve the chores.
    is_unfinished = _do_all(bot, [*updates[: len(urgent)], *chores, *updates[len(urgent) :]])
    is_running = any(run.is_under_way and now - run.started < MAX_WAIT for run in (*runs, *dispatched))
    return is_unfinished or is_running


def after_trunk_run(bot: Bot, commit: str) -> None:
    """Update the trunk's issues, and the pull requests whose baseline is this commit."""
    threads = _recent_threads(bot, bot.repo.api.now())
    markers = {number: thread.report_marker() for number, thread in threads.items()}
    numbers = [number for number, marker in markers.items() if marker and marker.baseline == commit]
    updates = [(f"#{number}", partial(_update_pull, bot, number, [])) for number in numbers]
    _do_all(bot, [("the trunk", partial(_update_trunk_issues, bot)), *updates])


def _do_all(bot: Bot, tasks: Sequence[tuple[str, Callable[[], bool]]]) -> bool:
    """Run tasks until the budget is spent, and return whether any has more to do or was left out."""
    api = bot.repo.api
    errors: list[str] = []
    is_unfinished = False
    for index, (name, task) in enumerate(tasks):
        is_out_of_requests = api.requests_made >= BUDGET or api.requests_left < RESERVE
        if is_out_of_requests or len(errors) >= MAX_ERRORS:
            print(f"left for the next pass: {', '.join(name for name, _ in tasks[index:])}")
            is_unfinished = True
            break
        try:
            is_unfinished |= task()
        except GitHubError as error:
            # One pull request's trouble must not starve the others.
            errors.append(f"{name}: {error}")
    if errors:
        raise GitHubError(" ".join(errors))
    return is_unfinished


def _update_trunk_issues(bot: Bot) -> bool:
    update_trunk_issues(bot, since=bot.repo.api.now() - MEMORY)
    return False


def _update_pull(bot: Bot, number: int, commands: Iterable[tuple[Comment, Command]]) -> bool:
    """Update one pull request, and return whether it waits for something that may send no event."""
    pull = bot.repo.pull(number)
    handler = PullHandler(bot, pull)
    for comment, command in commands:
        if bot.repo.api.requests_made >= BUDGET:
            return True
        handler.answer(comment, command)
        pull = bot.repo.pull(number)
        handler = PullHandler(bot, pull)
    is_merging = bool(handler.thread.merges_under_way())
    if not is_merging and not _is_in_scope(bot, pull, handler):
        return False
    state = handler.refresh()
    is_pending = any(gap.kind in ("pending", "awaiting_baseline") for gap in state.triage.gaps)
    # A check that stays pending for ever must not keep the schedule awake.
    is_fresh = any(bot.repo.api.now() - run.updated_at < MAX_WAIT for run in handler.runs)
    # A merge either still waits, or has just started the trunk's run.
    return is_merging or (is_pending and is_fresh)


def _is_in_scope(bot: Bot, pull: Pull, handler: PullHandler) -> bool:
    """Says whether it should have a comment. One from before the workflows were added should not."""
    if not pull.is_open:
        return False
    if handler.thread.report_marker() or cases_run(handler.runs, bot.settings.workflows):
        return True
    is_recent = bot.repo.api.now() - pull.updated_at < MEMORY
    return is_recent and not pull.mergeable and bot.repo.settled_pull(pull.number).mergeable is False


def _recent_threads(bot: Bot, now: datetime) -> dict[int, CommentThread]:
    """Fetch the recently changed comments of every pull request, all from one listing."""
    listed = islice(bot.repo.comments_since(now - MEMORY), MAX_COMMENTS)
    comments = grouped((one.number, one) for one in listed if one.html_url.rsplit("/", 2)[-2:-1] == ["pull"])
    return {number: CommentThread(bot.repo, number, found) for number, found in comments.items()}


def _lost_commands(bot: Bot, thread: CommentThread, now: datetime) -> list[tuple[Comment, Command]]:
    """Find the commands that nothing has answered. An edited one may no longer be its author's."""
    lost = []
    for comment in sorted(thread.comments, key=lambda comment: comment.id):
        command = command_in(comment, bot) if GRACE <= now - comment.created_at < MEMORY else None
        if not command or thread.has_reply(comment) or _acknowledged(bot, comment, now):
            continue
        if can_afford(bot.repo, comment) and not bot.repo.was_edited(comment):
            lost.append((comment, command))
    return lost


def _acknowledged(bot: Bot, comment: Comment, now: datetime) -> bool:
    """Says whether the bot gave a 👍. Asking whose it is costs a request, so on an old comment any counts."""
    if now - comment.created_at > RECENT or bot.repo.api.requests_made >= BUDGET // 3:
        return bool(comment.reactions.thumbs_up)
    try:
        return bot.repo.gave_thumbs_up(comment)
    except Refused:
        # It has just been deleted.
        return True


def _stale(
    bot: Bot,
    pulls: Iterable[Pull],
    threads: dict[int, CommentThread],
    runs: Iterable[WorkflowRun],
    dispatched: Sequence[WorkflowRun],
) -> list[int]:
    """Find the pull requests whose comment shows signs of being out of date."""
    now = bot.repo.api.now()
    changed = {run.head_sha: run.updated_at for run in sorted(runs, key=lambda run: run.updated_at)}
    baselines = {run.commit: run.updated_at for run in reversed(dispatched) if run.status == "completed"}
    sevs = tuple(sev.number for sev in bot.issues.sevs)

    def is_stale(pull: Pull) -> bool:
        thread = threads.get(pull.number) or CommentThread(bot.repo, pull.number, ())
        shown = thread.report_marker() or ReportMarker(pull.head.sha, sevs=sevs)
        comment = thread.find(shown)
        since = max(now - RECENT, comment.updated_at) if comment else now - RECENT
        moments = (changed.get(pull.head.sha), baselines.get(shown.baseline))
        # A conflict starts no run.
        is_untested = comment is None and pull.head.sha not in changed and pull.updated_at >= since
        shows_other_state = shown.status == "waiting" or (shown.commit, shown.sevs) != (pull.head.sha, sevs)
        has_newer_run = any(moment and moment >= since for moment in moments)
        return is_untested or shows_other_state or has_newer_run

    return [pull.number for pull in pulls if is_stale(pull)]


def _rotated(numbers: Iterable[int], turn: int) -> list[int]:
    """Sort the numbers and start further on in each pass, so that a backlog starves no one."""
    ordered = sorted(numbers)
    start = turn % len(ordered) if ordered else 0
    return ordered[start:] + ordered[:start]
