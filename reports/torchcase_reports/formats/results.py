"""The record in `results.json`. Stored files must keep opening: add fields only with defaults."""

from collections.abc import Mapping
from typing import Any, Literal

from torchcase_reports.formats.compiling import Cost, GraphLog
from torchcase_reports.formats.params import params_suffix
from torchcase_reports.formats.sketch import CallSketch
from torchcase_reports.formats.stored import Record

FORMAT = 1
DEFAULT_LABEL = "default"
# The mode that every other is compared with.
EAGER = "eager"
# The reason of a cell that is then left out of the results: its test is only counted.
NO_SITE = "the test reaches no site"
# The check of what could not be compared.
UNCHECKED = "unchecked"
# Stands for the error of a gradient that has no size, as when it is missing or NaN.
UNMEASURED = 1e30

Verdict = Literal["pass", "known", "fail", "fixed", "flaky", "skipped", "unsupported", "error"]
PASSED: frozenset[Verdict] = frozenset({"pass", "known", "flaky"})
FAILED: frozenset[Verdict] = frozenset({"fail", "fixed", "error"})
SKIPPED: frozenset[Verdict] = frozenset({"skipped", "unsupported"})
# A busy machine can cause these. A finding from any other check is a wrong result or a crash.
_TRANSIENT_CHECKS = frozenset({"timeout", "memory", "raises", "graphs", "error", "fixed", "fail"})


class Elements(Record, frozen=True):
    """How many of a tensor's elements differ."""

    differing: int
    total: int
    # The index of the element that differs most.
    worst: tuple[int, ...] = ()
    # Some elements vary from run to run, as uninitialised memory does, and were not compared.
    partial: bool = False


class Magnitude(Record, frozen=True):
    """How bad a finding is, at its worst in any of the calls and places that it counts."""

    # Wrong numbers. Beneath another dtype, shape or length, those that are far off; in printed text, lines.
    # For a budget of graphs or breaks, by how many it was missed. For an exception, the calls that raise it.
    elements: int
    # The largest finite difference as a part of eager's largest value. None if there are no such numbers.
    error: float | None
    # How many of the elements are a NaN or an infinity on one side only.
    nonfinite: int = 0
    # For a wrong output: the largest `error` in the gradients that come from it. None if it has none.
    gradient_error: float | None = None


class Fingerprint(Record, frozen=True):
    """A finding's identity and size. `fingerprint.py` compares two, and explains the scopes."""

    # The kind of fault, which stays the same when the program around it changes.
    check: str
    aspect: str = ""
    # Tells apart the findings of one check and aspect, such as a lost alias from a new one.
    form: str = ""
    in_backward: bool = False
    # The two sides, where they say which bug it is, as two dtypes or two classes of exception do.
    expected: str = ""
    actual: str = ""
    # For an exception: the start of its message, up to the first part that varies between runs.
    error: str = ""

    # Where it is in the program: the value, the site or the script's line, and the call.
    place: str = ""
    source: str = ""
    call: int = 0

    # What identifies it in another commit, where lines have moved. `Finding` describes these five.
    stage: str = ""
    origin: str = ""
    users_origin: str = ""
    symptom: str = ""
    says: tuple[str, ...] = ()
    # The whole statement of the fault, with its numbers. A `known` entry's `match` is a part of it.
    text: str = ""

    # How bad it is, and by what factor that may differ on another machine.
    magnitude: Magnitude | None = None
    also_in: tuple[str, ...] = ()
    headroom: int = 1


class Finding(Record, frozen=True):
    """One difference from eager, broken invariant or unmet declaration."""

    check: str
    # One line, usually `PLACE: WHAT`, as in "output[1], call 1: eager 2.0, compiled inf (...)".
    message: str
    # Further lines: a text diff, a traceback, graph breaks.
    detail: str = ""
    # The part of `message` that stays the same across machines and runs; `bless` records it as `match`.
    symptom: str = ""
    # Where it first appears: dynamo, aot_autograd, decompositions, inductor, cache or a backend's name;
    # for export: export, a later step such as load, aoti or onnx, call or backward.
    stage: str = ""
    # Whether one of the case's `known` entries matches it.
    known: bool = False
    # Earlier stages that were run on their own and do not show it.
    ruled_out: tuple[str, ...] = ()

    # In a case with `ranks`: those that show it.
    ranks: tuple[int, ...] = ()
    # In a script or a test: where the program was handed to the compiler, as in `cases/a.py:12`.
    site: str = ""
    # If it is in no call: the script's own line, such as that of a failed assert or a backward pass.
    line: str = ""

    # The facts that `message` puts into words.

    # Which side of the value differs, such as `dtype` for one of the `inputs`.
    aspect: str = ""
    # The path into the output, the arguments or the state, such as `output[1]`; empty for a whole call.
    place: str = ""
    # It is in the gradient of `place`.
    of_gradient: bool = False
    # From 1; 0 if it belongs to no call.
    call: int = 0
    # For an exception or a death, what the process was doing: `call`, `backward`, or a step such as `export`.
    during: str = ""
    # The two sides as text: eager's or the header's, and this cell's.
    expected: str = ""
    actual: str = ""
    # Other places or names that are part of it, such as the tensors that share memory with `place`.
    related: tuple[str, ...] = ()
    # Set where numbers were compared. `expected` and `actual` are then the worst element's.
    elements: Elements | None = None
    magnitude: Magnitude | None = None
    # For an exception whose message says little, or a crash: the function and statement that raised it.
    origin: str = ""
    # For any exception: the innermost function and statement of the user's that led to it.
    users_origin: str = ""
    # For an exception: the steady parts of its message that `symptom` stops short of.
    says: tuple[str, ...] = ()
    # How many further calls and places show the same.
    more_calls: int = 0
    more_places: int = 0
    # The first 50 of each, as `call 2` or as a place.
    also_in: tuple[str, ...] = ()
    # It was found in a further run with these of torch's settings, named as in a header's `config`.
    config: tuple[tuple[str, bool], ...] = ()
    # Read it with `fingerprint_of`, which also serves findings that no check made, such as a JUnit test's.
    fingerprint: Fingerprint | None = None


def is_wrong_result(finding: Finding) -> bool:
    """Says whether it is a wrong result or a crash, which no retry excuses."""
    return finding.check not in _TRANSIENT_CHECKS


class NotCompared(Record, frozen=True):
    """Something that was neither a finding nor agreement."""

    check: str
    reason: str
    # The values that were passed over, each as a finding's `place`. Empty for what a mode never compares.
    places: tuple[str, ...] = ()
    # If set, no check saw this call or a later one.
    from_call: int = 0


class KnownEntry(Record, frozen=True):
    check: str
    match: str


class Attempt(Record, frozen=True):
    """One run of a cell that was retried."""

    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    reason: str = ""
    duration: float = 0.0


class Cell(Record, frozen=True):
    """One case in one mode, on one device, in one environment."""

    # POSIX path, relative to the project's root. For one of the project's own tests, its node id.
    case: str
    mode: str
    device: str
    torch: str
    verdict: Verdict
    findings: tuple[Finding, ...] = ()
    label: str = DEFAULT_LABEL
    title: str = ""
    issues: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    # Why it is skipped, unsupported or an error. A case that cannot be read has one `eager` cell.
    reason: str = ""
    # The machine is at fault: an `error` such as a missing compiler, or `unsupported` under --require.
    # It fails the run and is never excused.
    broken_environment: bool = False
    # Skipped because the eager cell, which carries the failure, gave no reference.
    no_reference: bool = False
    # `known` entries that apply here and matched nothing.
    unmatched_known: tuple[KnownEntry, ...] = ()
    not_compared: tuple[NotCompared, ...] = ()
    # Checks that the case's `ignore` entries switch off here; `CHECK at PLACE` if only in one place.
    ignored: tuple[str, ...] = ()
    # Every report shows these: faults of this torch release that would fail every case.
    warnings: tuple[str, ...] = ()
    # Facts for a reader of this cell alone, such as a difference that a float64 run excused.
    notes: tuple[str, ...] = ()
    # In a mode other than eager: how many calls were compared with eager's, of those that the program made.
    calls_compared: int | None = None
    calls_made: int | None = None
    # Compile modes only.
    graphs: int | None = None
    graph_breaks: int | None = None
    min_graphs: int | None = None
    graph_log: GraphLog | None = None
    # Compile and export modes only.
    cost: Cost | None = None
    # Eager's results. All modes of a program share them, so only its last cell holds them.
    sketch: tuple[CallSketch, ...] | None = None
    # Only in a mode that tests the graph caches: how often the second process found an entry.
    cache_hits: int | None = None
    # Every attempt in order, the last included, when the cell was retried.
    attempts: tuple[Attempt, ...] = ()
    # Installed versions of the case's dependencies.
    packages: dict[str, str] = {}
    # What the process printed, bounded.
    output: str = ""
    duration: float = 0.0
    rerun: str = ""
    # How long its processes spent importing each package, and why any that was to be preloaded was not.
    import_seconds: dict[str, float] = {}
    not_preloaded: dict[str, str] = {}
    # Its combination of the case's `params`.
    params: dict[str, Any] = {}
    # Where its time went, such as to "proving rounding".
    activity_seconds: dict[str, float] = {}

    @property
    def id(self) -> str:
        return cell_id(self.case, self.mode, self.device, self.params)

    @property
    def program(self) -> str:
        """The case with its combination: what a row of a grid stands for."""
        return self.case + params_suffix(self.params)

    @property
    def is_sampled(self) -> bool:
        """Says whether it is green although some of its calls were not compared."""
        return self.verdict in PASSED and (self.calls_compared or 0) < (self.calls_made or 0)

    @property
    def fails_run(self) -> bool:
        return self.verdict in FAILED or self.broken_environment or self.may_be_a_race

    @property
    def may_be_a_race(self) -> bool:
        """Says whether it gave a wrong result or crashed, and then passed on a retry."""
        findings = (*self.findings, *(found for attempt in self.attempts for found in attempt.findings))
        return self.verdict == "flaky" and any(is_wrong_result(one) and not one.known for one in findings)


class PlannedCell(Record, frozen=True):
    """A cell that was to run, by its name alone."""

    case: str
    mode: str
    device: str
    label: str = DEFAULT_LABEL
    params: dict[str, Any] = {}

    @property
    def id(self) -> str:
        return cell_id(self.case, self.mode, self.device, self.params)

    @property
    def program(self) -> str:
        return self.case + params_suffix(self.params)

    def __hash__(self) -> int:
        return hash((self.id, self.label))

    def __eq__(self, other: object) -> bool:
        return isinstance(other, PlannedCell) and (self.id, self.label) == (other.id, other.label)

    def ended(self, verdict: Verdict, reason: str) -> Cell:
        """Makes the cell of one that never reached an interpreter."""
        return Cell(
            self.case,
            self.mode,
            self.device,
            "",
            verdict,
            label=self.label,
            reason=reason,
            params=self.params,
        )


class Environment(Record, frozen=True):
    label: str
    torch: str
    python: str = ""
    platform: str = ""
    compiler: str = ""
    vector_isa: str = ""


class Shard(Record, frozen=True):
    # From 1 to `total`.
    index: int
    total: int
    # A digest of the whole split. Shards of one run with different digests may have left cells out.
    plan: str = ""


class Results(Record, frozen=True):
    """The whole file: the cells of one run, and what is known about the run."""

    format: int
    cells: tuple[Cell, ...]
    # Planned, but the run stopped first.
    not_run: tuple[PlannedCell, ...] = ()
    # Why the run is incomplete (Ctrl-C, -x, a collection error), or empty.
    stopped: str = ""
    # Left out by the project's standing options, such as `-m` in pytest's `addopts`; and those options.
    deselected: tuple[PlannedCell, ...] = ()
    deselected_by: str = ""
    environments: tuple[Environment, ...] = ()
    # The commit under test (a pull request's head, not its merge commit), and the trunk commit under it.
    commit: str = ""
    base_commit: str = ""
    # The CI job's name, from TORCHCASE_JOB.
    job: str = ""
    shard: Shard | None = None
    # The names given with --ciflow.
    flows: tuple[str, ...] = ()
    # Every case file under the run's paths, selected or not: tells a removed case from a deselected one.
    cases: tuple[str, ...] = ()
    # Of the project's own tests: those that ran and reached no site, and those that its own pytest took out.
    tests_without_site: int = 0
    tests_left_out: int = 0
    started: str = ""
    duration: float = 0.0
    torchcase: str = ""

    @property
    def no_test_reached_a_site(self) -> bool:
        ran = (cell for cell in self.cells if cell.verdict not in SKIPPED)
        return self.tests_without_site > 0 and not any(is_test_id(cell.case) for cell in ran)


def cell_id(case: str, mode: str, device: str, params: Mapping[str, object]) -> str:
    return f"{case}::{mode}-{device}{params_suffix(params)}"


def is_test_id(case: str) -> bool:
    """Says whether it is the node id of one of the project's own tests. A file's name may hold `::` too."""
    return "::" in case and not case.endswith(".py")
