"""The records that tell the worker how to put a program into a mode, such as compiled or exported."""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any, Literal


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
    # If set, only a cell on this type of device has it.
    device: str = ""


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
    # Inductor generates its code for a GPU, and the interpreter runs that on the CPU.
    emulates_gpu: bool = False
    # Whose weights and buffers `program` uses.
    state: Literal["source", "own", "hidden"] = "source"
    # Whether `program` keeps the source's modules under their names.
    keeps_modules: bool = True
    differentiable: bool = True

    @property
    def is_eager(self) -> bool:
        return not self.steps

    @property
    def compiles(self) -> bool:
        return bool(self.backend) or self.as_written
