"""The hidden first line of the bot's comments and issues. It is all that the bot remembers between events.

Every workflow posts as the same account, so a marker can be forged. It may say where to look, but whatever
merges a pull request or excuses a failure is read again at its source.

Markers stay on GitHub across upgrades: add fields only with defaults.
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
    pass


class WrongResult(Struct, frozen=True, array_like=True):
    # A digest of the cell and of where it ran.
    key: str
    test: str
    symptom: str


class ReportMarker(_Marker, frozen=True, tag="report"):
    """The comment that shows the results. The rest tells the schedule whether it may be out of date."""

    commit: str = ""
    status: str = ""
    # The trunk commit under the pull request, while a failure blocks or awaits its baseline.
    baseline: str = ""
    sevs: tuple[int, ...] = ()
    # Those seen on this commit. Running a workflow again can delete the artifacts that held them.
    wrong: tuple[WrongResult, ...] = ()


class AnswerMarker(_Marker, frozen=True, tag="answer"):
    """The last word on the command in the comment with this id."""

    command: int


class MergeMarker(_Marker, frozen=True, tag="merging"):
    """A merge that goes on until its command is `AnswerMarker`."""

    command: int
    commit: str
    kind: MergeKind = "plain"
    # Digests of what `merge -i` ignores.
    ignored: tuple[str, ...] = ()


class RunRef(Struct, frozen=True, array_like=True):
    """A run on the trunk."""

    run: int
    commit: str
    torch: str


class RegressionRange(Struct, frozen=True, array_like=True):
    first_bad: RunRef
    last_good: RunRef | None = None


class RedTrunkMarker(_Marker, frozen=True, tag="trunk"):
    """The issue that says what fails on the trunk."""

    # The id and attempt of each run that it describes.
    runs: tuple[tuple[int, int], ...] = ()
    # By a digest of what fails.
    ranges: dict[str, RegressionRange] = msgspec.field(default={}, name="onsets")


class DisabledMarker(_Marker, frozen=True, tag="disabled"):
    """The issue for a test that is flaky on the trunk."""

    # A digest of its name.
    test: str
    # The ids of the runs that show it.
    runs: tuple[int, ...] = ()
    workflow: str = ""
    # How many runs in a row it has passed since, and the last that was looked at.
    passes: int = 0
    counted: int = 0


CommentMarker = ReportMarker | AnswerMarker | MergeMarker
IssueMarker = RedTrunkMarker | DisabledMarker


def line(marker: CommentMarker | IssueMarker) -> str:
    data = msgspec.json.encode(marker).decode().replace(">", "\\u003e").replace("@", "\\u0040")
    return f"<!-- torchcase {data} -->\n"


def read(comment: Comment, login: str) -> CommentMarker | None:
    """Anyone can paste a marker, and a reply can quote one, so the author and the place both count."""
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
    """A pull request has at most one comment for each."""
    return type(marker), 0 if isinstance(marker, ReportMarker) else marker.command


def digest(*parts: str) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]


def is_same_body(on_github: str, wanted: str) -> bool:
    """Compare two texts, leaving aside the white space that GitHub changes."""
    return on_github.replace("\r\n", "\n").strip() == wanted.strip()
