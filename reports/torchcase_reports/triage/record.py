"""Declares `Triage`, the record of what triage decided, and its parts. Every report is made from it."""

from typing import Literal

from msgspec import Struct

from torchcase_reports.formats.results import Cell, Environment, Finding, PlannedCell, Verdict
from torchcase_reports.triage.changed_results import ChangedResult

Class = Literal["new", "unclassified", "flaky", "broken_trunk", "unstable"]
BLOCKING: frozenset[Class] = frozenset({"new", "unclassified"})

# Why a failure has its class.
Evidence = Literal[
    # flaky
    "passed_on_retry",
    "flaky_on_trunk",
    # unstable
    "unstable_job_name",
    "unstable_setting",
    "unstable_issue",
    "allowed_to_fail",
    # broken_trunk
    "fails_on_baseline",
    # unclassified
    "no_baseline",
    "no_baseline_for_job",
    "not_run_on_baseline",
    "no_symptom",
    # new
    "passes_on_baseline",
    "known_on_baseline",
    "skipped_on_baseline",
    "differs_on_baseline",
    "added",
    "earlier_landing",
    "lost_graphs",
    "worse_graphs",
    "changed_result",
    "broken_environment",
]


class Outcome(Struct, frozen=True, gc=False):
    """How a cell, a JUnit test or a whole job ended, in one form."""

    kind: Literal["cell", "junit", "job"]
    # A cell's node id, JUnit's `classname::name`, or the job's name.
    test: str
    verdict: Verdict
    job: str = ""
    url: str = ""
    # What went wrong, in each attempt that failed. `known` findings are left out.
    failed_attempts: tuple[tuple[Finding, ...], ...] = ()
    # Why it was skipped.
    reason: str = ""
    cell: Cell | None = None
    # How many tests of the same name come before it in its JUnit file.
    repeat: int = 0

    @property
    def label(self) -> str:
        return self.cell.label if self.cell else ""

    @property
    def torch(self) -> str:
        return self.cell.torch if self.cell else ""

    @property
    def findings(self) -> tuple[Finding, ...]:
        return self.failed_attempts[-1] if self.failed_attempts else ()

    @property
    def broken_environment(self) -> bool:
        return self.cell is not None and self.cell.broken_environment


class Failure(Struct, frozen=True):
    """A failing test or job, with its class and the evidence for that."""

    outcome: Outcome
    class_: Class
    evidence: Evidence
    # Where the evidence is: an issue, or a job on the baseline or on trunk.
    url: str = ""
    # The trunk commit that the evidence comes from.
    commit: str = ""
    # How the test failed on the baseline, when that was different.
    baseline_findings: tuple[Finding, ...] = ()
    # The graph breaks and recompiles that the baseline lacks.
    new_events: tuple[Finding, ...] = ()

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What makes it a failure of this class. What the trunk excuses is no part of a new failure."""
        is_own = self.evidence not in ("worse_graphs", "changed_result")
        return (*(self.outcome.findings if is_own else ()), *self.new_events)

    @property
    def is_changed_result(self) -> bool:
        """Says whether it fails only for the setting that makes a changed result block."""
        return self.evidence == "changed_result"

    @property
    def blocks(self) -> bool:
        return self.class_ in BLOCKING

    @property
    def lacks_baseline(self) -> bool:
        """Says whether results from the baseline could yet excuse it. They never excuse a whole job."""
        is_untried = self.evidence in ("no_baseline", "no_baseline_for_job", "not_run_on_baseline")
        return is_untried and self.outcome.kind != "job"


GapKind = Literal[
    "cancelled",
    "missing",
    "missing_shard",
    "incomplete",
    "nothing_ran",
    "conflict",
    "awaiting_approval",
    "awaiting_baseline",
    "pending",
]


class Gap(Struct, frozen=True):
    """Something that should have run, and has not or not yet."""

    kind: GapKind
    # The job's name, if it has one. For `awaiting_baseline`, the failing test's.
    name: str = ""
    reason: str = ""
    url: str = ""
    # The cells that were planned, where they are known.
    cells: tuple[PlannedCell, ...] = ()

    @property
    def tests(self) -> tuple[str, ...]:
        return tuple(cell.id for cell in self.cells)

    @property
    def blocks(self) -> bool:
        return self.kind not in ("pending", "awaiting_approval", "awaiting_baseline")


class Notice(Struct, frozen=True):
    """A job or a test that has no say in the verdict, and must not go unseen."""

    kind: Literal["wrong_before_rerun", "not_awaited", "ignored_check", "deselected"]
    name: str
    detail: str = ""
    # The address of the issue that marks a job unstable.
    url: str = ""


ChangeKind = Literal[
    "removed",
    "dropped",
    "skipped",
    "marked_known",
    "ignored",
    "fixed",
    # These are about graph breaks, recompiles, results and cost.
    "budgeted",
    "after_edit",
    "improved",
    "costlier",
    "not_compared",
    "baseline_broken",
]


class Change(Struct, frozen=True):
    """A difference from the baseline that is not a failure."""

    kind: ChangeKind
    # The baseline's for `removed` and `dropped`, otherwise the head's.
    outcome: Outcome
    detail: str = ""


class TorchChange(Struct, frozen=True):
    """An environment whose torch version is not the baseline's."""

    label: str
    baseline: str
    head: str


class Counts(Struct, frozen=True):
    """How many tests passed, failed and were skipped. A job is not counted."""

    tests: int
    passed: int
    failed: int
    skipped: int


class Triage(Struct, frozen=True):
    """What failed on a commit and why, what is missing, and what changed from the baseline."""

    counts: Counts
    # Blocking ones first.
    failures: tuple[Failure, ...]
    gaps: tuple[Gap, ...]
    changes: tuple[Change, ...]
    torch_changes: tuple[TorchChange, ...]
    # Every test at the head.
    outcomes: tuple[Outcome, ...]
    environments: tuple[Environment, ...] = ()
    commit: str = ""
    url: str = ""
    # Whether there was a baseline.
    compared: bool = False
    baseline_commit: str = ""
    baseline_url: str = ""
    # The trunk commit that the head's results say they were built on.
    built_on: str = ""
    notices: tuple[Notice, ...] = ()
    # How many of the project's own tests never called the compiler.
    tests_without_site: int = 0
    # The programs whose eager results differ from the baseline's, and between two releases in this run.
    changed_results: tuple[ChangedResult, ...] = ()
    release_changes: tuple[ChangedResult, ...] = ()

    @property
    def status(self) -> Literal["blocked", "waiting", "clear"]:
        if any(failure.blocks for failure in self.failures) or any(gap.blocks for gap in self.gaps):
            return "blocked"
        return "waiting" if self.gaps else "clear"
