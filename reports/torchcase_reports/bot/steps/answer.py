"""Implements `torchcase bot answer`, which handles one event: a finished run, a comment or the schedule."""

from torchcase_reports.bot.collect.trunk_runs import is_trusted
from torchcase_reports.bot.commands.handler import PullHandler, can_afford
from torchcase_reports.bot.commands.parsing import command_in
from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.actions import ActionStep
from torchcase_reports.bot.github.records import Event, WorkflowRun
from torchcase_reports.bot.publish import required_check
from torchcase_reports.bot.steps import catch_up, merge_queue, schedules
from torchcase_reports.errors import UserError

# For these, the checkout is the default branch's, so its settings and templates can be trusted.
EVENTS = ("workflow_run", "issue_comment", "schedule", "workflow_dispatch")


def answer_event(step: ActionStep, *, dry_run: bool) -> None:
    name = step.event_name
    if name not in EVENTS:
        raise UserError(f"the bot does not answer {name!r} events. Run it on {', '.join(EVENTS)}.")
    bot = Bot(step, dry_run=dry_run)
    with step.plain_output():
        if name == "issue_comment":
            _on_comment(bot, step.event())
        elif name == "workflow_run":
            _on_run(bot, step.event().workflow_run)
        else:
            schedules.run_scheduled(bot, catch_up.catch_up)
        note = " (dry run: nothing was changed)" if dry_run else ""
        print(f"{bot.repo.api.requests_made} API requests{note}")
    if bot.deferred_error:
        raise bot.deferred_error


def _on_comment(bot: Bot, event: Event) -> None:
    issue, comment = event.issue, event.comment
    is_new_on_pull = event.action == "created" and issue and issue.pull_request is not None
    command = command_in(comment, bot) if is_new_on_pull and comment else None
    if not (command and issue and comment):
        print("no new command on a pull request")
    elif can_afford(bot.repo, comment):
        schedules.enable_catch_up(bot)
        PullHandler(bot, bot.repo.pull(issue.number)).answer(comment, command)
    else:
        print("few requests are left in this hour, so this command is left to a later scheduled run")


def _on_run(bot: Bot, run: WorkflowRun | None) -> None:
    if run is None:
        raise UserError("the event has no workflow_run. Check GITHUB_EVENT_NAME and GITHUB_EVENT_PATH.")
    bot.repo.event_run = run
    if not required_check.may_change(bot.repo, run):
        print("nothing has failed, and other workflows are still running")
        return
    # First, so that the schedule makes up for this job if it fails.
    schedules.enable_catch_up(bot)
    if run.event == "merge_group":
        merge_queue.report(bot, run)
        return
    # The event lists no pull request for a fork. Nor is an artifact asked: it could name any.
    current = [pull for pull in bot.repo.open_pulls if pull.head.sha == run.head_sha and run.is_for(pull)]
    for pull in current:
        PullHandler(bot, pull).refresh()
    has_results = run.file in bot.settings.workflows and run.status == "completed"
    if has_results and is_trusted(run, bot.repo):
        catch_up.after_trunk_run(bot, run.commit)
    elif not current:
        print("the run is not for the head of an open pull request")
