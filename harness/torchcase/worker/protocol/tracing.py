"""What compiling or exporting made of a program: its graphs, and the names of its tensors."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Literal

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
class GraphEvent:
    """One graph break or one recompile, and the user's statement that it is blamed on."""

    kind: Literal["break", "recompile"]
    # Dynamo's reason for the break, or the guard that failed.
    reason: str
    file: str = ""
    line: int = 0
    function: str = ""
    statement: str = ""
    # If that is in an installed package: the project's own line that led there.
    caller: str = ""
    # For a break: by how many paths through the source it was reached, and whether one lies in a loop.
    count: int = 1
    in_loop: bool = False
    # In a script: the names of the programs in whose calls Dynamo met it.
    met_in: tuple[str, ...] = ()


@dataclass(frozen=True)
class Graphs:
    """What Dynamo compiled in a run: its graphs, graph breaks and recompiles."""

    count: int
    breaks: tuple[str, ...] = ()
    # The distinct guards that failed, each with its function.
    recompiles: tuple[str, ...] = ()
    # Each of `breaks`, and each time that no variant's guards held.
    events: tuple[GraphEvent, ...] = ()
    # Why some code ran uncompiled.
    fallbacks: tuple[str, ...] = ()
    cache_hits: int = 0
    cuda_replays: int = 0
    # Graphs that are not in `count`, as from `aot_compile` or compiled autograd.
    others: int = 0

    @property
    def recompile_count(self) -> int:
        return sum(event.kind == "recompile" for event in self.events)
