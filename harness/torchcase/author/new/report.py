"""Fetches a bug report from a file, standard input or a GitHub issue."""

import os
import re
import sys
from dataclasses import dataclass
from pathlib import Path

from msgspec import Struct

from torchcase_reports.errors import UserError
from torchcase_reports.files import decode

MAX_REPORT_BYTES = 2**20
_ISSUE = re.compile(
    r"(?:https://(?:www\.)?github\.com/)?(\w[\w-]*/\.?\w[\w.-]*)(?:#|/issues/|/pull/)(\d{1,10})/?(?:[?#].*)?"
)


@dataclass(frozen=True)
class BugReport:
    # What messages call it.
    name: str
    text: str
    title: str = ""
    issue: str = ""


class _Issue(Struct):
    title: str
    body: str | None = None


def load_report(source: str) -> BugReport:
    if source == "-":
        return BugReport("<stdin>", _decode(sys.stdin.buffer.read(MAX_REPORT_BYTES + 1), "<stdin>"))
    if (reference := _ISSUE.fullmatch(source)) and not os.path.lexists(source):
        return _fetch(reference[1], reference[2])
    try:
        with Path(source).open("rb") as file:
            return BugReport(source, _decode(file.read(MAX_REPORT_BYTES + 1), source))
    except OSError as error:
        raise UserError(
            f"{source}: cannot read it: {error.strerror}. Give a script, a Markdown file or owner/repo#N."
        ) from None


def _fetch(repository: str, number: str) -> BugReport:
    from torchcase_reports.bot.github.api import Api

    # A dry run needs no token, and this only reads.
    api = Api.from_environment(os.environ, dry_run=True)
    issue = api.get(f"/repos/{repository}/issues/{number}", _Issue)
    name = f"{repository}#{number}"
    return BugReport(name, _decode((issue.body or "").encode(errors="replace"), name), issue.title, name)


def _decode(data: bytes, name: str) -> str:
    if len(data) > MAX_REPORT_BYTES:
        raise UserError(f"{name}: a report may hold at most 1 MiB. Cut it down to the reproducer.")
    text = decode(data, name)
    if "\0" in text:
        raise UserError(f"{name}: this is not a text file. Give a script or the Markdown of an issue.")
    return re.sub(r"\r\n?", "\n", text)
