"""What a job's process sends back to the host."""

from __future__ import annotations

from dataclasses import dataclass, field

from .calls import Call, Raised, Site
from .emulation import Emulation
from .exploring import RangeRecord, Transcript
from .samples import OperatorLog
from .scripts import ScriptRecord
from .tracing import Graphs, Tracing
from .values import Node


@dataclass(frozen=True)
class SetupError:
    """A mistake in the case or the interpreter, which makes the cell an error in any mode."""

    message: str
    # The line of the case, or a word that leads to the header's line.
    line: int = 0
    header_word: str = ""
    is_unknown_backend: bool = False


@dataclass
class DeclaredRecord:
    """What a declared case did beside its calls."""

    # What its `observe()` returned.
    observed: dict[str, Node] | None = None
    # The state that is not tensors, before the mode was applied.
    initial_state: dict[str, Node] = field(default_factory=dict)
    # Values of installed packages that the calls wrote to. No check compares those.
    unwatched: tuple[str, ...] = ()
    # The case's `loss` neither returns anything nor differentiates.
    loss_is_idle: bool = False
    # Why a call's arguments do not fit the model.
    misfit: str = ""
    # The `calls` generator changed what the mode had traced, so the remaining calls were not made.
    source_changed: bool = False
    # It compiled although it is the reference.
    compiles_itself: bool = False
    generator_states: list[str] = field(default_factory=list)


@dataclass
class ProcessRecord:
    """What happened to the process while it ran a program."""

    # In a perturbed run: whether any operator rounded at all.
    has_rounded: bool = False
    # Whether Inductor generated a kernel that sorts.
    generated_sort: bool = False
    # Whether the program changed one of torch's environment variables.
    sets_variables: bool = False
    # One of torch's functions that the program replaced. A compiler that has warmed up knows the original.
    replaced: str = ""
    imported_compiler: bool = False
    reached_device: bool = True
    # None unless Inductor generated a kernel.
    vector_isa: str | None = None
    # Its kernels are of a release on which loading any of them turns on flush-to-zero.
    kernels_flush: bool = False
    # In bytes.
    peak_memory: int = 0
    # What compiling or exporting took and made. The seconds are CPU time, without the C++ compiler's.
    compile_seconds: float = 0.0
    graph_nodes: int = 0
    kernels: int = 0
    # What the program changed before it imported a module that was preloaded, and so without that change.
    changed_before_import: str = ""
    # By the package that the program asked for.
    import_seconds: dict[str, float] = field(default_factory=dict)


@dataclass
class Answer:
    """Everything that was observed in one run of a program, or why it could not run."""

    setup_error: SetupError | None = None
    unsupported: str = ""
    # What is unsupported is the device.
    lacks_device: bool = False

    calls: list[Call] = field(default_factory=list)
    # An exception outside any call: in a mode's steps, `calls` or `observe()`, or ending a script.
    raised: Raised | None = None
    # It is a rank that ended at an exception.
    stopped: bool = False
    # The distinct sites that were used.
    sites: list[Site] = field(default_factory=list)
    graphs: Graphs | None = None
    script: ScriptRecord | None = None
    declared: DeclaredRecord = field(default_factory=DeclaredRecord)
    tracing: Tracing = field(default_factory=Tracing)
    process: ProcessRecord = field(default_factory=ProcessRecord)
    emulation: Emulation = field(default_factory=Emulation)
    # Only if the job's variant asks for them.
    operator_range: RangeRecord | None = None
    transcript: Transcript | None = None
    operators: OperatorLog | None = None
