"""The state of a trace while it is being made."""

import ast
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import count
from typing import Literal

from torchcase.author.new import torch_api
from torchcase.author.new.imports import Imports
from torchcase.author.new.knowledge import Form, Knowledge
from torchcase.author.new.notes import Remark, Unconvertible
from torchcase.author.new.steps import MARK, Capture, Guard, Trace, TracedStep, name_of
from torchcase.author.scopes import bound_names, free_names, method_name

MAX_STEPS = 3000


@dataclass(frozen=True)
class Handle:
    """A compiled program, or an exported one at some stage."""

    capture: Capture
    ending: str = ""


class TraceRecorder:
    def __init__(self, statements: Sequence[ast.stmt]) -> None:
        self.imports = Imports(statements)
        declarations = (node for top in statements for node in ast.walk(top) if isinstance(node, ast.Global))
        self.known = Knowledge(self.imports, {name for node in declarations for name in node.names})
        self.steps: list[TracedStep] = []
        self.captures: list[Capture] = []
        self.handles: dict[str, Handle] = {}
        self.products: set[str] = set()
        self.notes: list[Remark] = []
        self.line = 1
        self.session = 0
        self.within: tuple[TracedStep, ...] = ()
        self.guards: tuple[Guard, ...] = ()
        self.callers: tuple[int, ...] = ()
        self._serial = count(1)

    def trace(self) -> Trace:
        products = frozenset(self.products)
        return Trace(tuple(self.steps), tuple(self.captures), products, self.imports, tuple(self.notes))

    def emit(self, node: ast.stmt, kind: Literal["statement", "header", "call"] = "statement") -> TracedStep:
        if len(self.steps) >= MAX_STEPS:
            raise Unconvertible(self.line, f"the script runs to over {MAX_STEPS:,} statements. Shorten it")
        place = (self.within, self.guards, self.callers, self.session)
        self.steps.append(TracedStep(len(self.steps), self.line, node, kind, *place))
        self.known.forget(self.steps[-1].binds)
        return self.steps[-1]

    def note(self, text: str) -> None:
        self.notes.append(Remark(self.line, text))

    def fresh(self, base: str) -> str:
        return f"{base.partition(MARK)[0]}{MARK}{next(self._serial)}"

    def product(self, base: str, handle: Handle | None = None) -> ast.Name:
        name = self.fresh(base)
        self.products.add(name)
        if handle:
            self.handles[name] = handle
        return name_of(name)

    def handle_of(self, node: Form) -> Handle | None:
        form = self.known.form(node)
        return self.handles.get(form.id) if isinstance(form, ast.Name) else None

    def path(self, node: ast.expr) -> str:
        """The dotted name of a function, also through `compile = torch.compile`."""
        form = self.known.form(node)
        return self.imports.path(form) if isinstance(form, ast.expr) else ""

    @contextmanager
    def inside(self, header: ast.stmt) -> Iterator[None]:
        outer = self.within
        self.within = (*outer, self.emit(header, "header"))
        try:
            yield
        finally:
            self.within = outer

    @contextmanager
    def guarded(self, guard: Guard) -> Iterator[None]:
        outer = self.guards
        self.guards = (*outer, guard)
        try:
            yield
        finally:
            self.guards = outer

    def forget_what_varies(self, *nodes: ast.AST) -> None:
        """For a block that may run any number of times."""
        self.known.forget(name for name in bound_names(*nodes) if not self.handle_of(name_of(name)))

    def drives(self, node: ast.AST, only_capturing: bool = False) -> bool:
        """Whether running this may compile or export, or use what was: directly or through a helper."""
        pending, seen = [node], {id(node)}
        while pending:
            current = pending.pop()
            if any(self._captures(inner) for inner in ast.walk(current)):
                return True
            paths = [inner for inner in ast.walk(current) if isinstance(inner, ast.Attribute | ast.Subscript)]
            for mention in (*(name for name, _ in free_names(current)), *paths):
                form = self.known.form(mention)
                if not only_capturing and self.handle_of(form):
                    return True
                if form is not mention and id(form) not in seen:
                    seen.add(id(form))
                    pending.append(form)
        return False

    def _captures(self, node: ast.AST) -> bool:
        if isinstance(node, ast.Call):
            return compiles_in_place(node)
        return self.imports.path(node) in (*torch_api.CAPTURING, *torch_api.LOADERS)


def compiles_in_place(call: ast.Call) -> bool:
    """`module.compile(backend=...)`, as opposed to `re.compile(text)` and `torch.compile(backend=...)`."""
    owner = call.func.value if isinstance(call.func, ast.Attribute) else None
    return method_name(call) == "compile" and not call.args and getattr(owner, "id", "") != "torch"
