"""The settings, the repository and the caches that all parts of the bot share while it answers one event."""

from functools import cache, partial

from torchcase_reports.bot.collect.issues import Issues
from torchcase_reports.bot.collect.trunk import Trunk
from torchcase_reports.bot.github.actions import ActionStep
from torchcase_reports.errors import UserError
from torchcase_reports.settings.bot import read_bot_settings, read_flows
from torchcase_reports.settings.report import read_settings


class Bot:
    """The bot during one event. Its settings come from the checkout, which is the default branch's."""

    def __init__(self, step: ActionStep, *, dry_run: bool) -> None:
        self.root = step.root
        self.settings = read_bot_settings(self.root)
        self.report_settings = read_settings(self.root)
        self.repo = step.repo(self.settings.login, dry_run=dry_run)
        self.flows = read_flows(self.root)
        self.issues = Issues(self.repo)
        # Takes a branch's name. Most pull requests share one, and with it what has been downloaded.
        self.trunk = cache(partial(Trunk, self.repo, self.settings))
        # A broken template or a refused status must not cost the comment. They fail the job at its end.
        self.deferred_error: UserError | None = None
