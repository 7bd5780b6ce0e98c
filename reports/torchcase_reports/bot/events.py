"""Answers one event of the bot's workflow."""

from torchcase_reports.bot import sweep, trunk
from torchcase_reports.bot.actions import ActionStep
from torchcase_reports.bot.publish import Publisher
from torchcase_reports.bot.records import Event, WorkflowRun
from torchcase_reports.bot.state import Inspector
from torchcase_reports.bot.visit import Bot, Visit
from torchcase_reports.errors import UserError
from torchcase_reports.settings.bot import read_bot_settings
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
    bot = Bot(repo, settings, Inspector(repo, settings, shared.unstable), publisher)
    with step.plain_output():
        if name == "issue_comment":
            _on_comment(bot, step.event())
        elif name == "workflow_run":
            if (run := step.event().workflow_run) is None:
                raise UserError(
                    "the event has no workflow_run. Check GITHUB_EVENT_NAME and GITHUB_EVENT_PATH."
                )
            _on_run(bot, run)
        else:
            sweep.sweep(bot)
        print(f"{repo.api.requests_made} API requests{' (dry run: nothing was changed)' if dry_run else ''}")
    if publisher.set_up_error:
        raise publisher.set_up_error


def _on_comment(bot: Bot, event: Event) -> None:
    is_new_on_pull = event.action == "created" and event.issue and event.issue.pull_request is not None
    command = bot.command_in(event.comment) if is_new_on_pull and event.comment else None
    if command and event.issue and event.comment:
        Visit(bot, bot.repo.pull(event.issue.number)).answer(event.comment, command)
    else:
        print("no new command on a pull request")


def _on_run(bot: Bot, run: WorkflowRun) -> None:
    if run.head_repository is None or run.head_branch is None:
        print("the run's branch is gone")
        return
    # The event lists no pull request for a fork. Nor is an artifact asked: it could name any.
    owner = run.head_repository.full_name.partition("/")[0]
    pulls = bot.repo.open_pulls(head=f"{owner}:{run.head_branch}")
    current = [pull for pull in pulls if pull.head.sha == run.head_sha and run.is_for(pull)]
    for pull in current:
        Visit(bot, pull).refresh()
    is_trunk = run.event in trunk.EVENTS and run.is_from(bot.repo.name, run.head_branch)
    if is_trunk and run.file in bot.settings.workflows and run.status == "completed":
        sweep.after_trunk_run(bot, run.head_sha)
    elif not current:
        print("the run is not for the head of an open pull request")
