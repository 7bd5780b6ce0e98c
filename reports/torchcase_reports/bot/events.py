"""Answers one event of the bot's workflow."""

from torchcase_reports.bot import merge_queue, status, sweep
from torchcase_reports.bot.actions import ActionStep
from torchcase_reports.bot.publish import Publisher
from torchcase_reports.bot.records import Event, WorkflowRun
from torchcase_reports.bot.schedules import Schedules
from torchcase_reports.bot.state import Inspector
from torchcase_reports.bot.trunk_runs import is_trusted
from torchcase_reports.bot.visit import Bot, Visit
from torchcase_reports.errors import UserError
from torchcase_reports.settings.bot import read_bot_settings, read_flows
from torchcase_reports.settings.report import read_settings

# For these, the checkout is the default branch's, so its settings and templates can be trusted.
EVENTS = ("workflow_run", "issue_comment", "schedule", "workflow_dispatch")


def answer_event(step: ActionStep, *, dry_run: bool) -> None:
    name = step.event_name
    if name not in EVENTS:
        raise UserError(f"the bot does not answer {name!r} events. Run it on {', '.join(EVENTS)}.")
    settings, shared = read_bot_settings(step.root), read_settings(step.root)
    repo = step.repo(settings.login, dry_run=dry_run)
    publisher = Publisher(repo, settings, shared.report, step.root)
    bot = Bot(repo, settings, Inspector(repo, settings, shared.unstable, read_flows(step.root)), publisher)
    schedules = Schedules(repo, step.root)
    with step.plain_output():
        if name == "issue_comment":
            _on_comment(bot, schedules, step.event())
        elif name == "workflow_run":
            if (run := step.event().workflow_run) is None:
                raise UserError(
                    "the event has no workflow_run. Check GITHUB_EVENT_NAME and GITHUB_EVENT_PATH."
                )
            _on_run(bot, schedules, run)
        else:
            schedules.run_pass(lambda: sweep.sweep(bot))
        print(f"{repo.api.requests_made} API requests{' (dry run: nothing was changed)' if dry_run else ''}")
    if publisher.set_up_error:
        raise publisher.set_up_error


def _on_comment(bot: Bot, schedules: Schedules, event: Event) -> None:
    is_new_on_pull = event.action == "created" and event.issue and event.issue.pull_request is not None
    command = bot.command_in(event.comment) if is_new_on_pull and event.comment else None
    if not (command and event.issue and event.comment):
        print("no new command on a pull request")
    elif bot.can_afford(event.comment):
        schedules.wake()
        Visit(bot, bot.repo.pull(event.issue.number)).answer(event.comment, command)
    else:
        print("few requests are left in this hour, so this command is left to a later scheduled run")


def _on_run(bot: Bot, schedules: Schedules, run: WorkflowRun) -> None:
    bot.repo.event_run = run
    if not status.may_change(bot.repo, run):
        print("nothing has failed, and other workflows are still running")
        return
    # First, so that the schedule makes up for this job if it fails.
    schedules.wake()
    if run.event == "merge_group":
        merge_queue.report(bot, run)
        return
    # The event lists no pull request for a fork. Nor is an artifact asked: it could name any.
    current = [pull for pull in bot.repo.open_pulls if pull.head.sha == run.head_sha and run.is_for(pull)]
    for pull in current:
        Visit(bot, pull).refresh()
    if is_trusted(run, bot.repo) and run.file in bot.settings.workflows and run.status == "completed":
        sweep.after_trunk_run(bot, run.commit)
    elif not current:
        print("the run is not for the head of an open pull request")
