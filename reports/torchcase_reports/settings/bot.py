"""`[tool.torchcase.bot]` and `[tool.torchcase.ciflow]`, read from the checkout's pyproject.toml."""

import re
import tomllib
from pathlib import Path
from typing import Annotated, Any, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from torchcase_reports.errors import UserError, nearest
from torchcase_reports.files import as_utf8, read_bounded
from torchcase_reports.settings.ciflow import Flow

T = TypeVar("T")
Text = Annotated[str, Meta(min_length=1)]
Names = Annotated[tuple[Text, ...], Meta(min_length=1)]
PLACEHOLDER = re.compile(r"\{(\w*)\}")


class Table(Struct, frozen=True, forbid_unknown_fields=True):
    pass


class LinkRule(Table, frozen=True):
    title: Text
    url: Text
    # A regular expression. With one, the link shows for each match in the pull request's description.
    find: str = ""

    def __post_init__(self) -> None:
        if not self.url.startswith(("https://", "http://")):
            raise ValueError("url must start with https://")
        try:
            re.compile(self.find)
        except re.error as error:
            raise ValueError(f"find is not a regular expression: {error}") from None
        valid = ("number", "commit", "branch", *(("match",) if self.find else ()))
        for name in PLACEHOLDER.findall(f"{self.title} {self.url}"):
            if name not in valid:
                raise ValueError(f"unknown placeholder {{{name}}}. {nearest(name, valid)}")


class MergeRule(Table, frozen=True):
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
    enabled: bool = False
    method: Literal["squash", "merge", "rebase"] = "squash"
    rules: tuple[MergeRule, ...] = ()
    # Further workflows to start on the trunk after a merge, by file name.
    dispatch: tuple[Text, ...] = ()


class BotSettings(Table, frozen=True):
    mention: str = "@torchcase"
    # A GitHub App's account, which its token cannot look up.
    login: str = ""
    quiet: bool = False
    # The workflows whose artifacts hold results, by file name. The first runs the cases.
    workflows: Names = ("torchcase.yml",)
    # The most artifacts of recent trunk runs to read for evidence of flakiness.
    history: Annotated[int, Meta(ge=0, le=100)] = 4
    # Labels that a pull request's author may add without write access.
    author_labels: tuple[Text, ...] = ("topic: *", "module: *", "release notes: *")
    # A device to the `runs-on` of its jobs.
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
    return _read(root / "pyproject.toml", BotSettings, "bot")


def read_flows(root: Path) -> dict[str, Flow]:
    file = root / "pyproject.toml"
    return {name: _read(file, Flow, "ciflow", name) for name in _read(file, dict[str, Any], "ciflow")}


def _read(file: Path, record: type[T], *keys: str) -> T:
    text = as_utf8(read_bounded(file)).decode(errors="replace") if file.exists() else ""
    where = f"{file}: [{'.'.join(('tool', 'torchcase', *keys))}]"
    try:
        table: Any = tomllib.loads(text)
        for key in ("tool", "torchcase", *keys):
            table = msgspec.convert(table, dict[str, Any]).get(key, {})
        return msgspec.convert(table, record)
    except tomllib.TOMLDecodeError as error:
        raise UserError(f"{file}: not valid TOML: {error}. Correct that line.") from None
    except msgspec.ValidationError as error:
        cause, _, path = str(error).partition(" - at `$")
        place = path.strip(".`")
        if unknown := re.fullmatch(r"Object contains unknown field `(.*)`", cause, re.DOTALL):
            inner = {"merge": Merge, "rules": MergeRule, "links": LinkRule}
            owner: Any = inner.get(re.sub(r".*\.|\[.*", "", place), record)
            cause = f"unknown key {unknown[1]!r}. {nearest(unknown[1], owner.__struct_fields__)}"
        ending = "" if cause.endswith((".", "?")) else ". Correct that value."
        raise UserError(f"{where}{place and ' '}{place}: {cause}{ending}") from None
