"""The hidden first line of each of the bot's comments. It is all that the bot remembers between events.

Markers stay on GitHub across upgrades: add fields only with defaults.
"""

import hashlib
import re

import msgspec
from msgspec import Struct

from torchcase_reports.bot.command import MergeKind
from torchcase_reports.bot.records import Comment, login_of

_LINE = re.compile(r"<!-- torchcase (\{[^\n]*?\}) -->")


class _Marker(Struct, frozen=True, omit_defaults=True, tag_field="is"):
    pass


class Live(_Marker, frozen=True, tag="report"):
    """The comment that shows the results. The rest tells the schedule whether it may be out of date."""

    commit: str = ""
    status: str = ""
    # The trunk commit under the pull request, while a failure blocks.
    baseline: str = ""
    sevs: tuple[int, ...] = ()


class Answered(_Marker, frozen=True, tag="answer"):
    """The last word on the command in the comment with this id."""

    command: int


class Merging(_Marker, frozen=True, tag="merging"):
    """A merge that goes on until its command has an `Answer`."""

    command: int
    commit: str
    kind: MergeKind = "plain"
    # Digests of what `merge -i` ignores.
    ignored: tuple[str, ...] = ()


Marker = Live | Answered | Merging


def line(marker: Marker) -> str:
    data = msgspec.json.encode(marker).decode().replace(">", "\\u003e")
    return f"<!-- torchcase {data} -->\n"


def read(comment: Comment, login: str) -> Marker | None:
    """Anyone can paste a marker, and a reply can quote one, so the author and the place both count."""
    found = login_of(comment.user) == login and _LINE.match(comment.body)
    try:
        marker: Marker | None = msgspec.json.decode(found[1], type=Marker) if found else None
    except msgspec.DecodeError:
        return None
    return marker


def identity(marker: Marker) -> tuple[type, int]:
    """A pull request has at most one comment for each."""
    return type(marker), 0 if isinstance(marker, Live) else marker.command


def digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]
