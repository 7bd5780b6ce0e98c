"""A report as straight-line code: helpers are inlined, and each call of a compiled program stands alone."""

import ast
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Literal

from torchcase.author.new.imports import Imports
from torchcase.author.new.notes import Remark
from torchcase.author.scopes import bound_names, free_names

# In names that the tracer makes, such as `x·2` for the second helper's own `x`. Python allows it there.
MARK = "\u00b7"


@dataclass(frozen=True)
class Guard:
    """A `try`, or a block that demands an exception."""

    exception: str
    # Whether the script would be pointless if nothing were raised.
    demands: bool


@dataclass(frozen=True, eq=False)
class TracedStep:
    index: int
    line: int
    # For a header: the `with`, `for`, `while` or `if`, without its body. For a call: `RESULT = PROGRAM(...)`.
    node: ast.stmt
    kind: Literal["statement", "header", "call"]
    # The headers of the blocks that it stands in, outermost first.
    within: tuple["TracedStep", ...]
    guards: tuple[Guard, ...]
    # The lines that called the helpers it stands in.
    callers: tuple[int, ...]
    # Counts the separate scripts in a report.
    session: int

    @cached_property
    def binds(self) -> set[str]:
        return bound_names(self.node)

    @cached_property
    def reads(self) -> set[str]:
        updated = {id(node.target) for node in ast.walk(self.node) if isinstance(node, ast.AugAssign)}
        return {
            name.id
            for name, later in free_names(self.node)
            if not later and (not isinstance(name.ctx, ast.Store) or id(name) in updated)
        }

    @cached_property
    def reads_later(self) -> set[str]:
        """What the functions that it defines will look up."""
        return {name.id for name, later in free_names(self.node) if later}

    @property
    def value(self) -> ast.expr | None:
        return self.node.value if isinstance(self.node, ast.Assign | ast.AnnAssign | ast.Expr) else None

    @property
    def loops(self) -> tuple["TracedStep", ...]:
        return tuple(header for header in self.within if isinstance(header.node, ast.For | ast.While))


@dataclass(eq=False)
class Capture:
    """One use of torch.compile or torch.export, filled in as the tracer meets its calls."""

    # `NAME = PROGRAM`: from there on the name stands for the program, whether compiled or not.
    subject: TracedStep
    kind: Literal["compile", "export", "dynamo export"] = "export"
    backend: str = ""
    # None where an export does not say.
    strict: bool | None = None
    options: Mapping[str, object] = field(default_factory=dict)
    # What else the case must run first: its own backend's registration, or `dynamic_shapes = ...`.
    preparations: list[TracedStep] = field(default_factory=list)
    # What became of an exported program: "" for its module, or a mode's suffix, such as ".unflatten".
    endings: list[str] = field(default_factory=list)
    calls: list[TracedStep] = field(default_factory=list)
    obstacles: list[Remark] = field(default_factory=list)
    # Lines that hand it to code which the tracer cannot follow.
    escapes: list[Remark] = field(default_factory=list)

    @property
    def compiles(self) -> bool:
        return self.kind == "compile"

    @property
    def name(self) -> str:
        return min(self.subject.binds)


@dataclass(frozen=True)
class Trace:
    steps: tuple[TracedStep, ...]
    captures: tuple[Capture, ...]
    # Names of what only a mode can produce: results, and exported programs.
    products: frozenset[str]
    imports: Imports
    notes: tuple[Remark, ...]


def name_of(identifier: str) -> ast.Name:
    return ast.Name(identifier, ast.Load())


def assignment(identifier: str, value: ast.expr) -> ast.Assign:
    return ast.Assign([ast.Name(identifier, ast.Store())], value, lineno=0)


def guard_of(handler: ast.ExceptHandler) -> Guard:
    return Guard(exception_name(handler.type), all(isinstance(line, ast.Pass) for line in handler.body))


def exception_name(caught: ast.expr | None) -> str:
    if isinstance(caught, ast.Attribute):
        return caught.attr
    return caught.id if isinstance(caught, ast.Name) else "Exception"
