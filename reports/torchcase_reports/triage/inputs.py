"""Declares what triage is given: the jobs of the head commit, of its baseline and of recent trunk commits."""

from typing import Literal

from msgspec import Struct

from torchcase_reports.formats.junit import JUnit
from torchcase_reports.formats.results import Results

ResultFile = Results | JUnit
# `finished` is a job that succeeded, or whose conclusion is unknown and whose files speak for it.
# `missing` is one whose results were expected and are absent, expired or unreadable.
# `conflict` is one that a merge conflict kept from starting.
JobState = Literal["finished", "failed", "pending", "cancelled", "missing", "awaiting_approval", "conflict"]


class CiJob(Struct, frozen=True):
    """A CI job with its result files. If it `failed` and no test in them did, it is a failure itself."""

    # Unique within a commit, such as "workflow / job". If empty, each file's own `job` is used.
    name: str = ""
    state: JobState = "finished"
    files: tuple[ResultFile, ...] = ()
    url: str = ""
    # One line for the reader: the step that failed, or why the results are missing.
    reason: str = ""
    # Of jobs with one name, only the highest attempt counts. On trunk, earlier ones can show flakiness.
    attempt: int = 1
    # It failed and its workflow passed all the same, as with `continue-on-error`.
    allowed_to_fail: bool = False


class Run(Struct, frozen=True):
    """Everything that ran on one commit."""

    jobs: tuple[CiJob, ...]
    commit: str = ""
    url: str = ""
    # A trunk commit that holds an earlier landing of the change under test: its failures excuse nothing.
    holds_change: bool = False


class UnstableIssue(Struct, frozen=True):
    """An open `UNSTABLE <job>` or `DISABLED <test>` issue.

    The caller leaves out those whose author lacks write access, and those that the change claims to fix.
    """

    kind: Literal["job", "test"]
    # The title after its first word.
    name: str
    url: str
