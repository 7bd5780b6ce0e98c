"""Reads and writes markers: the hidden first line of each of the bot's comments and issues.

A marker is JSON in an HTML comment, and is all that the bot remembers between events. Every workflow posts as
the same account, so one can be forged. It may say where to look, but whatever merges a pull request or
excuses a failure is read again at its source.

Markers stay on GitHub across upgrades: keep their tags and keys, and add fields only with defaults.
"""

import hashlib
import re
from typing import Literal

import msgspec
from msgspec import Struct

from torchcase_reports.bot.github.records import Comment, Issue, login_of

MergeKind = Literal["plain", "ignore", "force"]
_LINE = re.compile(r"<!-- torchcase (\{[^\n]*?\}) -->")


class _Marker(Struct, frozen=True, omit_defaults=True, tag_field="is"):
    """The base of all markers. In the JSON, the key `is` holds a subclass's tag."""


class WrongResult(Struct, frozen=True, array_like=True):
    """A wrong result or crash that a cell showed on the pull request's head."""

    # A digest of the cell and of where it ran.
    key: str
    test: str
    symptom: str


class ReportMarker(_Marker, frozen=True, tag="report"):
    """Marks the results comment. Its fields tell a scheduled run whether that may be out of date."""

    commit: str = ""
    status: str = ""
    # The trunk commit under the pull request, while a failure blocks or awaits its baseline.
    baseline: str = ""
    # The numbers of the open `ci: sev` issues that it shows.
    sevs: tuple[int, ...] = ()
    # The wrong results seen on this commit. A re-run can delete the artifacts that held them.
    wrong: tuple[WrongResult, ...] = ()


class AnswerMarker(_Marker, frozen=True, tag="answer"):
    """Marks the final reply to a command. `command` is the id of the command's comment."""

    command: int


class MergeMarker(_Marker, frozen=True, tag="merging"):
    """Marks the reply that a merge has started. It goes on until its command has an `AnswerMarker`."""

    command: int
    commit: str
    kind: MergeKind = "plain"
    # Digests of what `merge -i` ignores.
    ignored: tuple[str, ...] = ()


class RunRef(Struct, frozen=True, array_like=True):
    """Identifies a run on the trunk, with the commit and the torch version that it tested."""

    run: int
    commit: str
    torch: str


class RegressionRange(Struct, frozen=True, array_like=True):
    """The trunk runs between which a test began to fail."""

    first_bad: RunRef
    last_good: RunRef | None = None


class RedTrunkMarker(_Marker, frozen=True, tag="trunk"):
    """Marks the issue that says what fails on the trunk."""

    # The id and attempt of each run that it describes.
    runs: tuple[tuple[int, int], ...] = ()
    # When each failure began, by a digest of its job and test.
    ranges: dict[str, RegressionRange] = msgspec.field(default={}, name="onsets")


class DisabledMarker(_Marker, frozen=True, tag="disabled"):
    """Marks the `DISABLED` issue of a test that is flaky on the trunk."""

    # A digest of the test's name.
    test: str
    # The ids of the runs in which it both passed and failed.
    runs: tuple[int, ...] = ()
    workflow: str = ""
    # How many runs in a row it has passed since, and the id of the last run that was counted.
    passes: int = 0
    counted: int = 0


CommentMarker = ReportMarker | AnswerMarker | MergeMarker
IssueMarker = RedTrunkMarker | DisabledMarker


def line(marker: CommentMarker | IssueMarker) -> str:
    data = msgspec.json.encode(marker).decode().replace(">", "\\u003e").replace("@", "\\u0040")
    return f"<!-- torchcase {data} -->\n"


def read(comment: Comment, login: str) -> CommentMarker | None:
    """Return the comment's marker, if the bot wrote it. Anyone can paste or quote one."""
    marker = _decoded(comment.body) if login_of(comment.user) == login else None
    if isinstance(marker, AnswerMarker | MergeMarker):
        # A true reply comes after its command.
        return marker if marker.command < comment.id else None
    return marker if isinstance(marker, ReportMarker) else None


def read_issue(issue: Issue, login: str) -> IssueMarker | None:
    marker = _decoded(issue.body or "") if login_of(issue.user) == login else None
    return marker if isinstance(marker, IssueMarker) else None


def _decoded(body: str) -> CommentMarker | IssueMarker | None:
    found = _LINE.match(body)
    try:
        return msgspec.json.decode(found[1], type=CommentMarker | IssueMarker) if found else None
    except (msgspec.DecodeError, RecursionError):
        return None


def identity(marker: CommentMarker) -> tuple[type, int]:
    """Return what makes two markers the same. A pull request has at most one comment for each."""
    return type(marker), 0 if isinstance(marker, ReportMarker) else marker.command


def digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def is_same_body(on_github: str, wanted: str) -> bool:
    """Compare two texts, leaving aside the white space that GitHub changes."""
    return on_github.replace("\r\n", "\n").strip() == wanted.strip()
