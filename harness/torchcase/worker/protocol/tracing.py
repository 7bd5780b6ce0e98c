"""What compiling or exporting made of a program: its graphs, and the names of its tensors."""

from __future__ import annotations

from dataclasses import dataclass, field

from .values import Node


@dataclass(frozen=True)
class ModuleNames:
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


@dataclass
class Tracing:
    """What putting a program into a mode did to the source module and its names."""

    source_before: dict[str, Node] = field(default_factory=dict)
    source_after: dict[str, Node] = field(default_factory=dict)
    source_naming: ModuleNames | None = None
    final_naming: ModuleNames | None = None
    constants: tuple[Constant, ...] = ()
    # Learnable tensors outside any module, which export turns into constants.
    detached: tuple[str, ...] = ()
    # The outer values in which tracing left a fake tensor.
    leaks: tuple[str, ...] = ()


@dataclass(frozen=True)
class Graphs:
    """What Dynamo compiled in a run: its graphs, graph breaks and recompiles."""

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
