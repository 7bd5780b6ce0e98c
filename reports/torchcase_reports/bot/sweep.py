"""The scheduled pass: makes up for events that never came or whose job failed, within a budget."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from datetime import datetime, timedelta
from itertools import islice, takewhile, zip_longest

from torchcase_reports.bot import jobs
from torchcase_reports.bot.api import PAGE_SIZE, GitHubError, Refused
from torchcase_reports.bot.command import Command
from torchcase_reports.bot.markers import Live
from torchcase_reports.bot.records import Comment, Pull
from torchcase_reports.bot.thread import Thread
from torchcase_reports.bot.visit import Bot, Visit

PERIOD = timedelta(minutes=15)
# No visit starts after this many requests, so four passes leave room for events in the hourly 1,000.
BUDGET = 120
# Nor when fewer than this many are left in the hour.
RESERVE = 200
# Pull requests with no sign of a change that each pass visits in turn.
ROTATION = 4
MEMORY = timedelta(hours=24)
RECENT = timedelta(hours=2)
# A younger command is probably in the hands of its own job.
GRACE = timedelta(minutes=5)
MAX_COMMENTS = 10 * PAGE_SIZE
MAX_RUNS = 3 * PAGE_SIZE


def sweep(bot: Bot) -> None:
    pulls = {pull.number: pull for pull in bot.repo.open_pulls()}
    now = bot.repo.api.now()
    threads = _recent_threads(bot, now)
    commands = {number: _lost_commands(bot, thread, now) for number, thread in threads.items()}
    urgent = [number for number, thread in threads.items() if commands[number] or thread.merges_under_way()]
    stale = _stale(bot, pulls.values(), threads, now)
    turn = int(now.timestamp() // PERIOD.total_seconds()) * ROTATION
    in_turns = zip_longest(_rotated(stale, turn), _rotated(pulls, turn)[:ROTATION])
    due = [*_rotated(urgent, turn), *(number for pair in in_turns for number in pair if number)]
    _visit_all(bot, list(dict.fromkeys(due)), commands)


def after_trunk_run(bot: Bot, commit: str) -> None:
    """Failures that had no baseline may have one now."""
    lives = {number: thread.live() for number, thread in _recent_threads(bot, bot.repo.api.now()).items()}
    _visit_all(bot, [number for number, live in lives.items() if live and live[1].baseline == commit], {})


def _visit_all(bot: Bot, numbers: Sequence[int], commands: dict[int, list[tuple[Comment, Command]]]) -> None:
    api = bot.repo.api
    errors: list[str] = []
    for index, number in enumerate(numbers):
        if api.requests_made >= BUDGET or api.requests_left < RESERVE or len(errors) >= 3:
            print(f"pull requests left for the next pass: {len(numbers) - index}")
            break
        try:
            _visit(bot, number, commands.get(number, []))
        except GitHubError as error:
            # One pull request's trouble must not starve the others.
            errors.append(f"#{number}: {error}")
    if errors:
        raise GitHubError(" ".join(errors))


def _visit(bot: Bot, number: int, commands: Iterable[tuple[Comment, Command]]) -> None:
    pull = bot.repo.pull(number)
    visit = Visit(bot, pull)
    for comment, command in commands:
        if bot.repo.api.requests_made >= BUDGET:
            return
        visit.answer(comment, command)
        pull = bot.repo.pull(number)
        visit = Visit(bot, pull)
    # A pull request from before the workflows were added gets no comment that says nothing ran.
    is_tested = pull.is_open and (visit.thread.live() or jobs.cases_run(visit.runs, bot.settings.workflows))
    if is_tested or visit.thread.merges_under_way():
        visit.refresh()


def _recent_threads(bot: Bot, now: datetime) -> dict[int, Thread]:
    """The part of each pull request's thread that changed lately, all from one listing."""
    comments: dict[int, list[Comment]] = defaultdict(list)
    for comment in islice(bot.repo.comments_since(now - MEMORY), MAX_COMMENTS):
        if comment.html_url.rsplit("/", 2)[-2:-1] == ["pull"]:
            comments[comment.number].append(comment)
    return {number: Thread(bot.repo, number, found) for number, found in comments.items()}


def _lost_commands(bot: Bot, thread: Thread, now: datetime) -> list[tuple[Comment, Command]]:
    """An edited comment is left out: its text may no longer be its author's."""
    lost = []
    for comment in sorted(thread.comments, key=lambda comment: comment.id):
        is_due = comment.updated_at == comment.created_at and now - comment.created_at >= GRACE
        command = bot.command_in(comment) if is_due else None
        if command and not thread.has_reply(comment) and not _acknowledged(bot, comment, now):
            lost.append((comment, command))
    return lost


def _acknowledged(bot: Bot, comment: Comment, now: datetime) -> bool:
    """Asking whose 👍 it is costs a request, so that stops once several passes have asked."""
    if now - comment.created_at > RECENT or bot.repo.api.requests_made >= BUDGET // 3:
        return bool(comment.reactions.thumbs_up)
    try:
        return bot.repo.gave_thumbs_up(comment)
    except Refused:
        # It has just been deleted.
        return True


def _stale(bot: Bot, pulls: Iterable[Pull], threads: dict[int, Thread], now: datetime) -> list[int]:
    """Those whose comment shows signs of being out of date."""
    runs = islice(bot.repo.runs(event="pull_request"), MAX_RUNS)
    changed: dict[str, datetime] = {}
    for run in takewhile(lambda run: now - run.created_at < MEMORY, runs):
        changed[run.head_sha] = max(run.updated_at, changed.get(run.head_sha, run.updated_at))
    trunk = islice(bot.repo.runs(bot.settings.workflows[0], event="workflow_dispatch"), PAGE_SIZE)
    # A run that the bot dispatched may send no event when it ends.
    baselines = {run.head_sha: run.updated_at for run in trunk if run.status == "completed"}
    sevs = tuple(sev.number for sev in bot.inspector.issues.sevs)

    def is_stale(pull: Pull) -> bool:
        live = threads[pull.number].live() if pull.number in threads else None
        comment, shown = live or (None, Live(pull.head.sha, sevs=sevs))
        since = max(now - RECENT, comment.updated_at) if comment else now - RECENT
        moments = (changed.get(pull.head.sha), baselines.get(shown.baseline))
        return (
            shown.status == "waiting"
            or (shown.commit, shown.sevs) != (pull.head.sha, sevs)
            or any(moment and moment >= since for moment in moments)
        )

    return [pull.number for pull in pulls if is_stale(pull)]


def _rotated(numbers: Iterable[int], turn: int) -> list[int]:
    """Each pass starts further on, so a backlog starves no one."""
    ordered = sorted(numbers)
    start = turn % len(ordered) if ordered else 0
    return ordered[start:] + ordered[:start]
