"""Declares and reads the bot's settings, `[tool.torchcase.bot]`, and reads `[tool.torchcase.ciflow]`."""

import re
from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta

from torchcase_reports.errors import nearest
from torchcase_reports.settings.ciflow import Flow
from torchcase_reports.settings.pyproject import read_pyproject
from torchcase_reports.settings.tables import Table, Text

Names = Annotated[tuple[Text, ...], Meta(min_length=1)]
PLACEHOLDER = re.compile(r"\{(\w*)\}")


class LinkRule(Table, frozen=True):
    """A link in every results comment, whose title and address may hold placeholders such as `{number}`."""

    title: Text
    url: Text
    # A regular expression. With one, the link shows for each match in the pull request's description.
    find: str = ""

    def __post_init__(self) -> None:
        if not self.url.startswith(("https://", "http://")):
            raise ValueError("url must start with https:// or http://")
        try:
            re.compile(self.find)
        except re.error as error:
            raise ValueError(f"find is not a regular expression: {error}") from None
        valid = ("number", "commit", "branch", *(("match",) if self.find else ()))
        for name in PLACEHOLDER.findall(f"{self.title} {self.url}"):
            if name not in valid:
                raise ValueError(f"unknown placeholder {{{name}}}. {nearest(name, valid)}")


class MergeRule(Table, frozen=True):
    """Who must approve a change to the files that match `patterns`, and which checks must have run."""

    name: Text
    patterns: Names = ("**",)
    # Empty: anyone with write access.
    approvers: tuple[Text, ...] = ()
    checks: tuple[Text, ...] = ()

    def __post_init__(self) -> None:
        for approver in self.approvers:
            if "/" in approver:
                raise ValueError(f"{approver!r} is a team, which the bot cannot read. List its members")


class Merge(Table, frozen=True):
    """The table `[tool.torchcase.bot.merge]`."""

    enabled: bool = False
    method: Literal["squash", "merge", "rebase"] = "squash"
    rules: tuple[MergeRule, ...] = ()
    # Further workflows to start on the trunk after a merge, by file name.
    dispatch: tuple[Text, ...] = ()


class BotSettings(Table, frozen=True):
    mention: str = "@torchcase"
    # The account that the bot writes as, such as `my-app[bot]`. A GitHub App's token cannot look it up.
    login: str = ""
    # Post no comment while all is green or pending.
    quiet: bool = False
    # The workflows whose artifacts hold results, by file name. The first runs the cases.
    workflows: Names = ("torchcase.yml",)
    # The most artifacts of recent trunk runs to read for evidence of flakiness.
    history: Annotated[int, Meta(ge=0, le=100)] = 4
    # Checks, statuses and other workflows' jobs that neither block nor are waited for.
    ignore_checks: tuple[Text, ...] = ()
    # Keep an issue open while the default branch is red.
    watch_trunk: bool = True
    # Keep a `DISABLED` issue open for each test that is flaky there.
    disable_flaky: bool = False
    # Labels that a pull request's author may add without write access.
    author_labels: tuple[Text, ...] = ("topic: *", "module: *", "release notes: *")
    # Maps a device to the `runs-on` of its jobs.
    runners: dict[str, Text | Names] = {}
    links: tuple[LinkRule, ...] = ()
    merge: Merge = Merge()

    def __post_init__(self) -> None:
        if not re.fullmatch(r"@[A-Za-z0-9][\w-]*", self.mention):
            raise ValueError('mention must be one word that starts with @, such as "@torchcase"')
        for file in (*self.workflows, *self.merge.dispatch):
            if not re.fullmatch(r"[^/\\]+\.ya?ml", file):
                raise ValueError(f'{file!r} must be a workflow\'s file name, such as "torchcase.yml"')


def read_bot_settings(root: Path) -> BotSettings:
    return read_pyproject(root).section("bot", BotSettings)


def read_flows(root: Path) -> dict[str, Flow]:
    return read_pyproject(root).section("ciflow", dict[str, Flow])
