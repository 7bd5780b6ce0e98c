"""Finds and parses the command in a comment, such as `@torchcase merge -i`."""

import re
import secrets
import shlex
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from markdown_it import MarkdownIt

from torchcase_reports.bot.context import Bot
from torchcase_reports.bot.github.records import Comment, login_of
from torchcase_reports.bot.markers import MergeKind

NAMES = ("help", "refresh", "rerun", "label", "merge")
# Phones and word processors type these.
_CURLY_QUOTES = str.maketrans("\u2018\u2019\u201c\u201d", "''\"\"")
# How deep markdown-it nests the text of a paragraph that is in no list or quotation.
_PARAGRAPH_LEVEL = 1
_QUOTING_TAG = re.compile(r"<(/?)(?:blockquote|pre|code)\b", re.IGNORECASE)


@dataclass(frozen=True)
class BareCommand:
    """A command that takes no arguments: `help`, `refresh` or `rerun`."""

    name: str


@dataclass(frozen=True)
class AddLabels:
    names: tuple[str, ...]


@dataclass(frozen=True)
class MergePull:
    """The `merge` command. `reason` is what follows `-f`."""

    kind: MergeKind = "plain"
    reason: str = ""


@dataclass(frozen=True)
class Malformed:
    """A mention of the bot that is not followed by a valid command."""

    problem: Literal["empty", "quotes", "unknown", "unexpected", "no_label", "no_reason"]
    word: str = ""


Command = BareCommand | AddLabels | MergePull | Malformed


def find_command(body: str, mention: str) -> Command | None:
    """Parse the first line that starts with the mention, outside quotations and code."""
    start = re.compile(rf"\s*{re.escape(mention)}[:,]?(?=\s|$)", re.IGNORECASE)
    lines = re.split(r"\r\n|\r|\n", body.removeprefix("\ufeff"))
    found = {index: match for index, line in enumerate(lines) if (match := start.match(line))}
    if not found:
        return None
    # Numbering the mentions tells which of them Markdown leaves as the author's own prose.
    stamp = f"x{secrets.token_hex(8)}x"
    stamped = list(lines)
    for index in found:
        stamped[index] = stamped[index].replace("@", f"{stamp}{index}{stamp}", 1)
    for prose in _prose("\n".join(stamped)):
        if number := re.search(rf"{stamp}(\d+){stamp}", prose):
            match = found[int(number[1])]
            return _parse(match.string[match.end() :].replace("\u00a0", " "))
    return None


def command_in(comment: Comment, bot: Bot) -> Command | None:
    """Return the comment's command, unless a bot wrote it: two that answer each other would never stop."""
    if comment.user is None or comment.user.type == "Bot":
        return None
    command = find_command(comment.body, bot.settings.mention)
    return command if command and login_of(comment.user) != bot.repo.login else None


def _prose(markdown: str) -> Iterator[str]:
    """Yield the text that is in no quotation, list or code."""
    depth = 0
    for block in MarkdownIt().parse(markdown):
        for token in block.children or [block]:
            if token.type in ("html_block", "html_inline"):
                for closing in _QUOTING_TAG.findall(token.content):
                    depth = max(depth - 1, 0) if closing else depth + 1
            elif token.type == "text" and block.level == _PARAGRAPH_LEVEL and not depth:
                yield token.content


def _parse(text: str) -> Command:
    try:
        words = shlex.split(text if re.search(r"(^|\s)['\"]", text) else _straighten(text))
    except ValueError:
        return Malformed("quotes")
    match [word.lower() for word in words[:1]] + words[1:]:
        case []:
            return Malformed("empty")
        case ["-h" | "--help" | "help", *_] | [_, "-h" | "--help"]:
            return BareCommand("help")
        case ["refresh" | "rerun" as name]:
            return BareCommand(name)
        case ["label"]:
            return Malformed("no_label")
        case ["label", *names]:
            return AddLabels(tuple(dict.fromkeys(names)))
        case ["merge"]:
            return MergePull()
        case ["merge", "-i" | "--ignore-current"]:
            return MergePull("ignore")
        case ["merge", "-f" | "--force", reason] if len(reason.split()) >= 2:
            return MergePull("force", reason)
        case ["merge", "-f" | "--force", *_]:
            return Malformed("no_reason")
        case ["merge", "-i" | "--ignore-current", word, *_] | ["merge" | "refresh" | "rerun", word, *_]:
            return Malformed("unexpected", word)
    return Malformed("unknown", words[0])


def _straighten(text: str) -> str:
    """Replace curly quotation marks by straight ones, but not an apostrophe inside a word."""
    return re.sub(
        r"(?<!\w)[\u2018\u201c]|[\u2019\u201d](?!\w)", lambda q: q[0].translate(_CURLY_QUOTES), text
    )
