"""What the host asks of one process: a record for each kind of job."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

from .recipe import Recipe
from .variant import Variant

BODY_NAMES = ("model", "args", "kwargs", "calls", "loss", "observe", "dynamic_shapes")
CASE_MODULE_PREFIX = "torchcase_case_"
MAX_RANKS = 32
# Our plugin's name in the pytest that runs a project's own tests.
SUITE_PLUGIN = "torchcase-suite"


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
    # The exception that the header expects. After any other the rank stops,
    # since its next collective would meet the others' present one.
    may_raise: str = ""


@dataclass(frozen=True)
class ProjectPaths:
    """Where the user's code lies."""

    root: str = "."
    import_paths: tuple[str, ...] = ()
    # For `--watch`: each process lists the files that it reads.
    lists_readings: bool = False


@dataclass(frozen=True)
class Preload:
    """The modules that are imported ahead of a case."""

    # Its fork server should have imported these, within `timeout` seconds.
    modules: tuple[str, ...] = ()
    timeout: int = field(default=0, compare=False)
    # The job imports these itself if the server has not, since the case may not.
    imports_first: tuple[str, ...] = ()


@dataclass(frozen=True)
class Job:
    """What every kind of job says about the process that runs it."""

    project: ProjectPaths = ProjectPaths()
    device: str = "cpu"
    # CUDA_VISIBLE_DEVICES, where each xdist worker gets a GPU of its own.
    gpu: str = ""
    # Whether it may fork from a server that has imported the compiler, and so has read its variables.
    warm: bool = True
    # If set, the process has collected these tests.
    suite: TestSuite | None = None
    rank: Rank | None = None
    # It runs in the user's terminal, under a debugger.
    foreground: bool = False


@dataclass(frozen=True)
class InfoJob(Job):
    """Asks for the `InterpreterInfo`."""

    packages: tuple[str, ...] = ()


@dataclass(frozen=True)
class ListingJob(Job):
    """Asks for the `CollectedTests` of its suite."""


@dataclass(frozen=True)
class SamplesJob(Job):
    """Asks for a list of `Sample`, from torch's own tests of its operators and modules."""

    globs: tuple[str, ...] = ()
    seed: int = 0


@dataclass(frozen=True)
class ProgramJob(Job):
    """Runs a program in one mode. Its `Answer` holds all that a caller could observe."""

    # The file, or with a suite a test's node id.
    case: str = ""
    recipe: Recipe = Recipe()
    variant: Variant = Variant()
    preload: Preload = Preload()
    config: dict[str, Any] = field(default_factory=dict)
    grad: bool = True
    # The program's own Triton kernels run in the interpreter, as they always do if the recipe emulates a GPU.
    interprets_triton: bool = False
    # The case's limit, in seconds.
    timeout: float = 60
    # A folder for the graph caches, if another process of the cell shares them. They start empty.
    graph_cache: str = ""
    # Written to stdout before and after each call.
    marker: str = ""


@dataclass(frozen=True)
class DeclaredJob(ProgramJob):
    """Runs a case that declares a `model` and its calls."""

    # The keywords for its `build`.
    params: dict[str, Any] = field(default_factory=dict)
    # Its sites compile even in eager.
    keeps_sites: bool = False
    # Eager's generator states after each call, so that a `calls` generator draws the same inputs here.
    generator_states: tuple[str, ...] = ()


@dataclass(frozen=True)
class ScriptJob(ProgramJob):
    """Runs a script, or one test of its suite, as it is written."""

    # It is ended after so many recorded calls, where nothing later is asked about.
    last_call: int = 0
    # Its one call that has a gradient is differentiated in a fork of its process.
    forks_backward: bool = False
