"""Everything that passes between the host and a worker. Both sides use these records, sent as JSON.

The host writes a `Job` into a folder, and one process answers there with an `Answer`.
"""

from __future__ import annotations

import errno
import json
import os
from dataclasses import dataclass, field
from typing import Any, Literal

BODY_NAMES = ("model", "args", "kwargs", "calls", "loss", "observe", "dynamic_shapes")
CASE_MODULE_PREFIX = "torchcase_case_"
MAX_RANKS = 32
JOB_FILE = "job.json"
# A line for the `Answer` without its calls. Then one for each call, with the fields that the last one had
# otherwise: so neither side holds all the text, and what stays the same is held once.
ANSWER_FILE = "answer.jsonl"
TENSOR_FILE = "tensors.bin"
# The process id, then a line for each stage entered: all that is left after a crash.
PROGRESS_FILE = "progress"
STACK_FILE = "stack"
# For a rank: how many collectives it has started in each process group, as JSON.
COLLECTIVES_FILE = "collectives"
# For a watched job: entries of a kind and a name, each ended by a NUL. A file is `read` or `written`, or
# inherited as `server` or `preloaded`. An `import` names a module, found or not.
READINGS_FILE = "readings"
# How many earlier calls' outputs are kept alive, to see whether a later one reuses their memory.
ALIASING_LOOK_BACK = 8
# On these devices, `data_ptr()` does not say where the elements lie.
WITHOUT_ADDRESSES = ("lazy", "xla", "mps")
# Starts the path of a tensor that learns, and that only the autograd graph leads to.
UNNAMED = "<unnamed "
# Why the values of a meta tensor or a fake one cannot be read.
NO_DATA = "it holds no data"
# The step from a tensor to its derivative in forward mode.
TANGENT = ".tangent"
# Our plugin's name in the pytest that runs a project's own tests.
SUITE_PLUGIN = "torchcase-suite"
# In the source of a `Transcript`: `_named("a.b", "C")` stands for `C` of the module `a.b`.
NAMED = "_named"
# A program that defines `_seen(key, value)` gets each value that it passes there into its `Transcript`.
SEEN = "_seen"
# The exit status of a worker that cannot write its own files.
CANNOT_WRITE = 117


def no_room_in(text: str) -> str:
    """The system's words for a full disk, if they stand in an exception or a compiler's message."""
    signs = (*map(os.strerror, (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)), "File size limit exceeded")
    return next((sign for sign in signs if sign in text), "")


# A header's TOML may hold a date, which has no fields.
_ENCODER = json.JSONEncoder(default=lambda value: getattr(value, "__dict__", None) or str(value))


def encode(record: object) -> bytes:
    return _ENCODER.encode(record).encode()


# What the host asks


@dataclass(frozen=True)
class Step:
    """A few lines of plain torch. The worker executes them, and `repro` prints them.

    A mode's steps share one namespace. It starts with `torch` and `model`, and must end with `program`, the
    thing to call. A mode that traces also finds `module` (the model, or a wrapper around a function), the
    example's `args` and `kwargs`, and `dynamic_shapes`. If it binds `exported` to an ExportedProgram, or
    `name_map` to the dotted names that it kept, the names of its constants are checked.
    """

    # What a crash or an exception here is blamed on.
    stage: str
    source: str
    # The torch releases that it is for.
    since: tuple[int, ...] = ()
    before: tuple[int, ...] = ()

    def applies_to(self, release: tuple[int, ...]) -> bool:
        return tuple(self.since) <= release and not (self.before and tuple(self.before) <= release)


@dataclass(frozen=True)
class Need:
    """A torch release, or a name that can be imported. Without it, the cell is `unsupported`."""

    reason: str
    since: tuple[int, ...] = ()
    importable: str = ""
    # If set, only a case that defines this body name has the need.
    body_name: str = ""


@dataclass(frozen=True)
class Cut:
    """An experiment of `locate`: of the operators that Dynamo captures, only some reach the backend."""

    # Their numbers, as in `range`. The others run in eager, and so do those that are `spared`.
    start: int = 0
    stop: int = 0
    spared: tuple[int, ...] = ()
    # The compiler's `Transformation`s that are left out, each as its kind and name.
    skipped: tuple[str, ...] = ()
    # Records what enters and leaves the range. With `is_dry`, that too runs in eager.
    observes: bool = False
    is_dry: bool = False
    # Those of a mode that traces, which then takes the backend's place.
    steps: tuple[Step, ...] = ()

    @classmethod
    def decode(cls, fields: dict[str, Any]) -> Cut:
        return cls(steps=tuple(Step(**step) for step in fields.pop("steps")), **fields)


@dataclass(frozen=True)
class Recipe:
    """How to put a program into a mode. The default leaves it eager."""

    mode: str = "eager"
    steps: tuple[Step, ...] = ()
    needs: tuple[Need, ...] = ()
    # It captures the program once, from an example, and so does not replay Python side effects.
    traces: bool = False
    # The backend that the steps give to torch.compile, and the header's keywords that they pass along.
    backend: str = ""
    keywords: dict[str, Any] = field(default_factory=dict)
    # Keywords of torch.compile that the backend does not take.
    rejected_keywords: tuple[str, ...] = ()
    # Only the program's own sites compile. Each keeps its backend, unless `backend` names another.
    as_written: bool = False
    # Whose weights and buffers `program` uses.
    state: Literal["source", "own", "hidden"] = "source"
    # Whether `program` keeps the source's modules under their names.
    keeps_modules: bool = True
    differentiable: bool = True
    cut: Cut | None = None

    @property
    def is_eager(self) -> bool:
        return not self.steps

    @property
    def compiles(self) -> bool:
        return bool(self.backend) or self.as_written

    @classmethod
    def decode(cls, fields: dict[str, Any]) -> Recipe:
        steps = tuple(Step(**step) for step in fields.pop("steps"))
        needs = tuple(Need(**need) for need in fields.pop("needs"))
        cut = fields.pop("cut")
        return cls(steps=steps, needs=needs, cut=cut and Cut.decode(cut), **fields)


@dataclass(frozen=True)
class TestSuite:
    """A project's own pytest tests."""

    # Folders, files or node ids, from the project's root.
    paths: tuple[str, ...]
    # Globs of dotted names.
    targets: tuple[str, ...] = ()
    # For the project's pytest.
    arguments: tuple[str, ...] = ()
    # Tells two runs apart, so that neither gets a server that the other's files were imported into.
    run: str = ""


@dataclass(frozen=True)
class Rank:
    """One of the processes that run a case together."""

    index: int
    count: int
    port: int = 0
    # After any other exception it stops, since its next collective would meet the others' present one.
    may_raise: str = ""


@dataclass(frozen=True)
class Statement:
    """A statement of a script, a test or one of their helpers."""

    module: str
    file: str
    line: int


@dataclass(frozen=True)
class StartValue:
    """What an argument or a tensor of the state held before a call of another run."""

    # For a Python number. Otherwise its elements lie in the job's `starts_file`.
    number: str = ""
    dtype: str = ""
    shape: tuple[int, ...] = ()
    offset: int = 0


@dataclass(frozen=True)
class Job:
    # Empty when the host only asks for the `Facts`, or for a suite's `Listing`.
    case: str = ""
    # The keywords for its `build`.
    params: dict[str, Any] = field(default_factory=dict)
    is_script: bool = False
    # With a suite, `case` is a test's node id.
    suite: TestSuite | None = None
    # A declared case's sites compile even in eager.
    keeps_sites: bool = False
    rank: Rank | None = None
    # Modules that its server should have imported.
    preload: tuple[str, ...] = ()
    # Those that it imports before the case if the server has not, since the case may not import them itself.
    imports_first: tuple[str, ...] = ()
    # For the server's import of `preload`.
    preload_timeout: int = 0
    lists_readings: bool = False
    recipe: Recipe = Recipe()
    device: str = "cpu"
    packages: tuple[str, ...] = ()
    # CUDA_VISIBLE_DEVICES, where each xdist worker gets a GPU of its own.
    gpu: str = ""
    root: str = "."
    import_paths: tuple[str, ...] = ()
    config: dict[str, Any] = field(default_factory=dict)
    grad: bool = True
    # A folder for the graph caches, if another process of the cell shares them. They start empty.
    graph_cache: str = ""
    # Eager's generator states after each call, so that a `calls` generator draws the same inputs here.
    generator_states: tuple[str, ...] = ()
    # The variations below gather evidence on a difference.
    float64: bool = False
    # The seed of a run whose roundings fall another way.
    nudge: int = 0
    # The nudges also reach a script's own code, whose asserts would otherwise end it.
    nudges_all: bool = False
    # A script's calls are each differentiated, which its first run leaves to the script.
    differentiates: bool = False
    # A script is ended after so many recorded calls, where nothing later is asked about.
    last_call: int = 0
    without_tf32: bool = False
    # Outputs that the backward pass leaves out. It then differentiates the rest with the default loss.
    left_out: tuple[str, ...] = ()
    reseed: int = 0
    dirty_memory: bool = False
    # The script goes on when one of these raises.
    goes_past: tuple[Statement, ...] = ()
    # The keys of calls to record, beyond the usual sample.
    also_recorded: tuple[str, ...] = ()
    # By a call's key and then by path: what to give that call, in place of what the program would.
    starts: dict[str, dict[str, StartValue]] = field(default_factory=dict)
    starts_file: str = ""
    # If set, the keys of the calls that raise in eager. Such a call, and any that raises here, is recorded,
    # undone and made again uncompiled, so that the later calls start as eager's do.
    recovers: tuple[str, ...] | None = None
    # Notes which programs run although no call goes through their site.
    finds_bypasses: bool = False
    # Whether it may fork from a server that has imported the compiler, and so has read its variables.
    warm: bool = True
    # Written to stdout before and after each call.
    marker: str = ""
    foreground: bool = False
    # Asks for a `Transcript`: in eager of the program's own functions, and otherwise of Dynamo's graphs.
    transcribes: bool = False

    @classmethod
    def decode(cls, data: bytes) -> Job:
        fields = json.loads(data)
        recipe, suite, rank = (fields.pop(name) for name in ("recipe", "suite", "rank"))
        return cls(
            goes_past=tuple(Statement(**statement) for statement in fields.pop("goes_past")),
            starts={
                key: {path: StartValue(**value) for path, value in values.items()}
                for key, values in fields.pop("starts").items()
            },
            recipe=Recipe.decode(recipe),
            suite=suite and TestSuite(**suite),
            rank=rank and Rank(**rank),
            **fields,
        )


@dataclass(frozen=True)
class ServerRequest:
    """Warm up with these recipes, fork a second server, or else run the jobs in these folders together.

    `derive` is a job like those that the forked server is for. It collects that job's suite, imports the
    compiler, and imports that job's `preload`.
    """

    warm: tuple[Recipe, ...] = ()
    derive: str = ""
    folders: tuple[str, ...] = ()

    @classmethod
    def decode(cls, data: bytes) -> ServerRequest:
        fields = json.loads(data)
        return cls(warm=tuple(map(Recipe.decode, fields.pop("warm"))), **fields)


# What the worker answers


@dataclass(frozen=True)
class ServerReply:
    """The jobs' process ids and later each one's exit status, or why the server can no longer fork."""

    pids: tuple[int, ...] = ()
    ended: int = 0
    status: int = 0
    unsafe: str = ""
    # The preloaded module that is the cause.
    module: str = ""


@dataclass(frozen=True)
class Stored:
    """Where a tensor's elements lie in the tensor file."""

    dtype: str
    offset: int
    digest: str


@dataclass(frozen=True)
class Tensor:
    """A torch tensor or a NumPy array."""

    dtype: str
    shape: tuple[int, ...]
    strides: tuple[int, ...] | None = None
    layout: str = "strided"
    device: str = "cpu"
    requires_grad: bool = False
    is_leaf: bool = True
    # The object's id and the addresses that it spans: meaningful within one observation only.
    identity: int = field(default=0, compare=False)
    extent: tuple[int, int] | None = field(default=None, compare=False)
    # None when the values are unreadable, or held by the node's children.
    elements: Stored | None = None
    unreadable: str = ""
    is_all_nan: bool = False


@dataclass(frozen=True)
class Node:
    """Any Python value, as plain data."""

    type: str
    kind: Literal["tensor", "number", "string", "scalar", "sequence", "mapping", "object", "opaque", "form"]
    # A scalar's value, or why an opaque one cannot be read. A `form` is a container whose parts are recorded
    # apart, and has its keys here.
    text: str = ""
    tensor: Tensor | None = None
    # Keyed by the step that leads there, such as `[0]` or `.logits`.
    children: dict[str, Node] = field(default_factory=dict)
    # In a subclass of a container: how many of the children, the last ones, are its attributes.
    attribute_count: int = 0
    # It is opaque, and may hold a result: a generator may, and a lock does not.
    hides_values: bool = False

    @property
    def items(self) -> dict[str, Node]:
        return dict(list(self.children.items())[: len(self.children) - self.attribute_count])


@dataclass(frozen=True)
class Site:
    """A place where the user's code hands a program to the compiler."""

    # As in `cases/a.py:12`.
    where: str
    # What the program is called.
    name: str = ""
    # For torch.compile: the backend that the code names.
    backend: str = ""
    asks_for_cuda_graphs: bool = False
    # For export: the last thing that was done, such as `export` or `load`.
    step: str = ""
    # For torch.compile: the other keywords that a header could hold, as JSON.
    keywords: str = field(default="{}", compare=False)


@dataclass(frozen=True)
class Raised:
    type: str
    bases: tuple[str, ...]
    # The first line of its message, and the further ones.
    summary: str
    text: str
    traceback: str
    stage: str
    # The function and the statement that raised it, with no line number.
    origin: str = ""
    no_room: str = ""
    # The innermost function and statement of the user's that led there, and whether that is the `raise` or
    # the `assert` itself.
    users_origin: str = ""
    is_programs_own: bool = False
    # In a script: the site that it came from, and the script's own line that it passed last.
    site: Site | None = None
    line: str = ""
    # The script asked for it, as with `pytest.raises`.
    is_expected: bool = False
    # Tells one exception of a run from another, since a site's may also be the one that ends the script.
    number: int = 0
    # For the one that ends a script: the statement that a further run would have to go past.
    statement: Statement | None = None
    # The user's innermost line in `traceback`, as in `mylib/net.py:12`.
    raised_at: str = ""

    @property
    def name(self) -> str:
        return self.type.rpartition(".")[2]


@dataclass(frozen=True)
class Call:
    # Each of these four maps a path, such as `args[0]` or `model.fc.weight`, to its value after the call.
    inputs: dict[str, Node]
    state: dict[str, Node]
    output: dict[str, Node] = field(default_factory=dict)
    gradients: dict[str, Node] | None = None
    raised: Raised | None = None
    graph_spent: bool = False
    # Set only if the backward pass changed them.
    inputs_after_backward: dict[str, Node] | None = None
    state_after_backward: dict[str, Node] | None = None
    # The backward pass was of the case's own `loss`, and so added to each `.grad`.
    accumulated: bool = False
    # The device reported an error. Nothing on it can be read after that, and no further call is made.
    device_failed: bool = False
    # Each parameter's requires_grad before the call.
    learnable: dict[str, bool] = field(default_factory=dict)
    switches: dict[str, str] = field(default_factory=dict)
    # Digests of the random generator's state.
    generator_before: str = ""
    generator: str = ""
    # Pairs it with another run's: in a script its program's key and a space, and then its number.
    key: str = ""
    # How many graphs were compiled or exported for it.
    new_graphs: int = 0
    # In a script: the same for calls that may run each other's graphs. Empty if Dynamo does not run it.
    code: str = ""
    # In a script: the site, and the line that made it.
    site: Site | None = None
    caller: str = ""
    # Those that it called with their own backends, as under `torch.compiler.disable`.
    inner_sites: tuple[Site, ...] = ()
    # The inputs and the state before the call. A declared case has the state only for its first.
    before: dict[str, Node] = field(default_factory=dict)
    # It may start from other values than in eager through no fault of the mode's: it follows calls that were
    # not recorded, whose rounding no further run can measure, or threads decide the order of the calls.
    may_start_unlike: bool = False
    in_thread: bool = False

    @property
    def program(self) -> str:
        return self.key.rpartition(" ")[0]


@dataclass(frozen=True)
class Checkpoint:
    """What a script holds after one of its own backward passes, or at its end."""

    # Pairs it with another run's.
    key: str
    # The key of the last call before it.
    after: str
    values: dict[str, Node]
    # The line of the backward pass. Empty for the end.
    line: str = ""
    raised: Raised | None = None


@dataclass(frozen=True)
class Traced:
    """One export in a script. The answer holds only what tracing did to the module and its names."""

    site: Site
    answer: Answer


@dataclass(frozen=True)
class MissedCall:
    key: str
    site: Site
    # Why no further run can record it, such as "under a tracer". Empty if one can.
    obstacle: str = ""


@dataclass(frozen=True)
class Unobserved:
    cause: Literal[
        "no site", "process", "no example", "changed", "no onnxruntime", "onnx form", "onnx kernel"
    ]
    site: Site | None = None
    detail: str = ""


@dataclass(frozen=True)
class Uncalled:
    site: Site
    is_module: bool
    # With `finds_bypasses`: the function or method that ran it uncompiled.
    bypass: str = ""


@dataclass
class ScriptRecord:
    """What a script or a test did beside its calls. The exception that ended it is the answer's `raised`."""

    # Whether it met any site, and whether it then called or exported a program.
    met_site: bool = False
    used_site: bool = False
    # Exceptions from a site outside a recorded call, such as export's refusal.
    refusals: list[Raised] = field(default_factory=list)
    checkpoints: list[Checkpoint] = field(default_factory=list)
    exports: list[Traced] = field(default_factory=list)
    # Recorded or not.
    calls_made: int = 0
    # The calls that were not recorded, although they were the first to run a graph or a program.
    missed: list[MissedCall] = field(default_factory=list)
    # What was compiled or exported, and could not be run or observed.
    unobserved: list[Unobserved] = field(default_factory=list)
    # The programs that were handed to torch.compile and never called through its result.
    uncalled: list[Uncalled] = field(default_factory=list)
    # For one that made no call: whether it checks anything itself.
    has_asserts: bool = False
    # The number of calls after which we ended it.
    cut_off_after: int = 0
    # Why a test skipped itself.
    skipped: str = ""


@dataclass(frozen=True)
class ListedTest:
    node_id: str
    markers: tuple[str, ...] = ()
    # For a file that could not be collected, or that skipped itself.
    error: str = ""
    skipped: str = ""


@dataclass(frozen=True)
class Listing:
    tests: tuple[ListedTest, ...] = ()
    # How many the project's conftest.py or options took out.
    left_out: int = 0


@dataclass(frozen=True)
class Naming:
    """A module's state_dict keys, and which object stands under each name of a parameter or buffer."""

    keys: tuple[str, ...]
    identities: dict[str, int]


@dataclass(frozen=True)
class Constant:
    """A tensor that a mode captured: its dotted names in the source, and the names that the mode gave it."""

    names: tuple[str, ...]
    given: tuple[str, ...]
    # The given names are from the mode's `name_map`.
    mapped: bool = False


@dataclass(frozen=True)
class Graphs:
    count: int
    breaks: tuple[str, ...] = ()
    # The distinct reasons, and how often no variant's guards held.
    recompiles: tuple[str, ...] = ()
    recompile_count: int = 0
    # Why some code ran uncompiled.
    fallbacks: tuple[str, ...] = ()
    cache_hits: int = 0
    cuda_replays: int = 0
    # Graphs that are not in `count`, as from `aot_compile` or compiled autograd.
    others: int = 0


@dataclass(frozen=True)
class Operator:
    """One node of a graph that Dynamo captured. Its number is its place among those of all graphs."""

    name: str
    # The innermost line of the user's code, as in `cases/a.py:12`, and its text.
    where: str = ""
    line: str = ""
    # The lines that led there, outermost first.
    callers: tuple[str, ...] = ()
    module: str = ""
    # As torch.cond and a checkpoint have.
    has_body: bool = False


@dataclass(frozen=True)
class Transformation:
    """A pass, a decomposition or a lowering, as torch's bisector knows it."""

    kind: str
    name: str

    @property
    def key(self) -> str:
        return f"{self.kind} {self.name}"


@dataclass
class CutRecord:
    operators: list[Operator] = field(default_factory=list)
    transformations: list[Transformation] = field(default_factory=list)
    # One for each time that an observed range ran. A value's key is the number of the operator that made or
    # last changed it, a space, and what it is to that operator.
    passes: list[Call] = field(default_factory=list)


@dataclass
class Invoked:
    """A function or module that ran inside a call, as Python source that makes it again."""

    callee: str
    # If set, `callee` is an object, and this method of it was called.
    method: str = ""
    # The source of each call's arguments, and of the keywords that they share.
    calls: list[list[str]] = field(default_factory=list)
    keywords: dict[str, str] = field(default_factory=dict)
    # A module's state_dict.
    state: str = ""
    # For a captured graph: the `def` of `callee`, with its imports.
    definition: str = ""
    grad: bool = True
    # How many Python calls its largest call made.
    size: int = 0


@dataclass
class Transcript:
    """What `shrink` needs to know about a run. A value that has no source is an empty string."""

    invoked: list[Invoked] = field(default_factory=list)
    seen: dict[str, list[str]] = field(default_factory=dict)
    # The file of each module that is neither torch's nor Python's, in the order in which their import ended.
    modules: dict[str, str] = field(default_factory=dict)
    # A test's arguments.
    fixtures: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Facts:
    torch: str = ""
    python: str = ""
    platform: str = ""
    packages: dict[str, str] = field(default_factory=dict)
    # What each of those packages may be imported as, unless every process has imported that already.
    modules: dict[str, tuple[str, ...]] = field(default_factory=dict)
    device_count: int = 0


@dataclass(frozen=True)
class Flaw:
    """The case or the interpreter is wrong, whatever the mode."""

    message: str
    # The line of the case, or a word that leads to the header's line.
    line: int = 0
    header_word: str = ""
    is_unknown_backend: bool = False


@dataclass
class Answer:
    flaw: Flaw | None = None
    unsupported: str = ""
    # What is unsupported is the device.
    lacks_device: bool = False
    facts: Facts = Facts()

    listing: Listing | None = None
    calls: list[Call] = field(default_factory=list)
    script: ScriptRecord | None = None
    # The distinct sites that were used.
    sites: list[Site] = field(default_factory=list)
    # An exception outside any call: in a mode's steps, `calls` or `observe()`, or ending a script.
    raised: Raised | None = None
    observed: dict[str, Node] | None = None
    # The state that is not tensors, before the mode was applied.
    initial_state: dict[str, Node] = field(default_factory=dict)
    # Values of installed packages that the calls wrote to.
    unwatched: tuple[str, ...] = ()
    # The case's `loss` neither returns anything nor differentiates.
    loss_is_idle: bool = False
    # Why a call's arguments do not fit the model.
    misfit: str = ""
    source_before: dict[str, Node] = field(default_factory=dict)
    source_after: dict[str, Node] = field(default_factory=dict)
    # The outer values in which tracing left a fake tensor.
    leaks: tuple[str, ...] = ()
    # The generator changed what the mode had traced, so the remaining calls were not made.
    source_changed: bool = False
    source_naming: Naming | None = None
    final_naming: Naming | None = None
    constants: tuple[Constant, ...] = ()
    # Learnable tensors outside any module, which export turns into constants.
    detached: tuple[str, ...] = ()
    graphs: Graphs | None = None
    generator_states: list[str] = field(default_factory=list)
    # In a nudged run: whether any operator rounded at all.
    has_rounded: bool = False
    # Whether the program changed one of torch's variables, or compiled although it is the reference.
    sets_variables: bool = False
    compiles_itself: bool = False
    # One of torch's functions that the program replaced. A compiler that has warmed up knows the original.
    replaced: str = ""
    imported_compiler: bool = False
    reached_device: bool = True
    # None unless Inductor generated a kernel.
    vector_isa: str | None = None
    # Its kernels are of a release on which loading any of them turns on flush-to-zero.
    kernels_flush: bool = False
    peak_memory: int = 0
    # A rank that ended at an exception.
    stopped: bool = False
    # What the program changed before it imported a module that was preloaded, and so without that change.
    changed_before_import: str = ""
    # By the package that the program asked for.
    import_seconds: dict[str, float] = field(default_factory=dict)
    cut: CutRecord | None = None
    transcript: Transcript | None = None
