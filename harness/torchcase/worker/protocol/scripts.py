"""What is recorded only for a script or a test, which compiles at sites of its own."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

from .calls import Raised, Site
from .tracing import Tracing
from .values import Node

# So many calls of each site are all recorded. Later ones are sampled.
MAX_AT_A_SITE = 100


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
class ExportRecord:
    """One export in a script."""

    site: Site
    tracing: Tracing


@dataclass(frozen=True)
class MissedCall:
    """A call that was not recorded, although it was the first to run a graph or a program."""

    key: str
    site: Site
    # Why no further run can record it, such as "under a tracer". Empty if one can.
    obstacle: str = ""


@dataclass(frozen=True)
class Unobserved:
    """Something that was compiled or exported, and could not be run or observed."""

    cause: Literal[
        "no site", "process", "no example", "changed", "no onnxruntime", "onnx form", "onnx kernel"
    ]
    site: Site | None = None
    detail: str = ""


@dataclass(frozen=True)
class Uncalled:
    """A program that was handed to torch.compile, and never called through the result."""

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
    exports: list[ExportRecord] = field(default_factory=list)
    # Recorded or not.
    calls_made: int = 0
    missed: list[MissedCall] = field(default_factory=list)
    unobserved: list[Unobserved] = field(default_factory=list)
    uncalled: list[Uncalled] = field(default_factory=list)
    # For one that made no call: whether it checks anything itself.
    has_asserts: bool = False
    # The number of calls after which we ended it.
    cut_off_after: int = 0
    # Why a test skipped itself.
    skipped: str = ""
