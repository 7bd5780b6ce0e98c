"""Where the values in a trace come from."""

import ast
import hashlib
from collections import defaultdict
from collections.abc import Iterable

from torchcase.author.new.steps import Guard, Trace, TracedStep, guard_of
from torchcase.author.scopes import Definition, calls_in, method_name, parameters, root_name
from torchcase.author.syntax import RETURNS_SELF

_UNWRAPPING = ("forward", "__wrapped__", "_orig_mod", "_torchdynamo_orig_callable")


class DataFlow:
    def __init__(self, trace: Trace) -> None:
        self.trace = trace
        self.path = trace.imports.path
        self._binders: dict[str, list[TracedStep]] = defaultdict(list)
        for step in trace.steps:
            for name in step.binds:
                self._binders[name].append(step)
        self._fingerprints: dict[tuple[TracedStep, str, bool], str] = {}
        self._products: dict[TracedStep, frozenset[str]] = {}
        # Twice, for what a loop carries from one turn to the next.
        for step in (*trace.steps, *trace.steps):
            inherited = (self._products.get(source, ()) for source in self.inputs(step))
            own = (step.reads | step.binds) & trace.products
            self._products[step] = frozenset(own.union(*inherited))
        self._programs = {self.fingerprint(c.subject.value, c.subject) for c in trace.captures}

    def sources(self, name: str, at: TracedStep) -> list[TracedStep]:
        """The steps whose value for `name` may reach `at`, latest first."""
        found = []
        for step in reversed(self._binders.get(name, ())):
            if step.index < at.index:
                found.append(step)
                optional = (h for h in step.within if not isinstance(h.node, ast.With) and h not in at.within)
                if not (any(optional) or isinstance(step.node, ast.If | ast.Try)):
                    break
        loops = [loop for loop in at.loops if not any(loop is s or loop in s.within for s in found[-1:])]
        later = (step for step in self._binders.get(name, ()) if step.index >= at.index)
        return found + [step for step in later if any(loop in step.within for loop in loops)]

    def binders(self, name: str) -> list[TracedStep]:
        return self._binders.get(name, [])

    def inputs(self, step: TracedStep) -> list[TracedStep]:
        return [*step.within, *(source for name in step.reads for source in self.sources(name, step))]

    def products(self, step: TracedStep) -> frozenset[str]:
        """The results and exported programs that the step depends on."""
        return self._products[step]

    def definition(self, node: ast.expr, at: TracedStep) -> tuple[ast.expr | ast.stmt, TracedStep]:
        """Follows `b = a` back to the expression or definition that made the object."""
        while isinstance(node, ast.Name) and (sources := self.sources(node.id, at)[:1]):
            (source,) = sources
            if source.index >= at.index:
                break
            if not (isinstance(source.node, ast.Assign) and isinstance(source.node.targets[0], ast.Name)):
                return source.node, source
            node, at = source.node.value, source
        return node, at

    def fingerprint(self, node: ast.AST | None, at: TracedStep, exact: bool = False) -> str:
        """Equal for two values that are built alike, such as an input and its eager twin.

        Unless `exact`, casts and switches such as `.half()` and `.eval()` make no difference.
        """
        if isinstance(node, ast.Name):
            source = next((s for s in self.sources(node.id, at) if s.index < at.index), None)
            return self._of_binding(source, node.id, exact) if source else node.id
        if isinstance(node, ast.Call) and self.path(node.func) == "copy.deepcopy" and node.args:
            return self.fingerprint(node.args[0], at, exact)
        neutral = ("clone", "detach", *(() if exact else RETURNS_SELF))
        if isinstance(node, ast.Call) and method_name(node) in neutral:
            return self.fingerprint(node.func.value, at, exact)  # type: ignore[attr-defined]
        if isinstance(node, ast.Attribute) and node.attr in _UNWRAPPING:
            return self.fingerprint(node.value, at, exact)
        if node is None or isinstance(node, ast.Constant | ast.Lambda):
            return _digest([ast.dump(node) if node else ""])
        label = getattr(node, "attr", None) or getattr(node, "arg", None) or type(node).__name__
        return _digest([label, *(self.fingerprint(child, at, exact) for child in ast.iter_child_nodes(node))])

    def _of_binding(self, source: TracedStep, name: str, exact: bool) -> str:
        if (source, name, exact) not in self._fingerprints:
            node = source.node
            if isinstance(node, ast.Import | ast.ImportFrom):
                found = name
            elif isinstance(node, Definition):
                found = _digest(map(ast.dump, node.body))
            elif isinstance(node, ast.Assign) and isinstance(node.targets[0], ast.Name):
                found = self.fingerprint(node.value, source, exact)
            else:
                found = self.fingerprint(source.value or getattr(node, "iter", None), source, exact)
            self._fingerprints[source, name, exact] = found
        return self._fingerprints[source, name, exact]

    def runs_eagerly(self, step: TracedStep) -> bool:
        """Whether the step calls a program, or a twin of one, without compiling it."""
        if step.kind != "statement" or isinstance(step.node, Definition):
            return False
        return not isinstance(step.value, ast.Lambda) and self._runs_program(step.node, step, set())

    def guards(self, step: TracedStep) -> tuple[Guard, ...]:
        """Also those in a helper that the step calls, as opposed to the program's own."""
        callees = (
            c.func for c in calls_in(step.node) if self.fingerprint(c.func, step) not in self._programs
        )
        nodes = (node for callee in callees for node in ast.walk(self.definition(callee, step)[0]))
        return (
            *step.guards,
            *(guard_of(n.handlers[0]) for n in nodes if isinstance(n, ast.Try) and n.handlers),
        )

    def _runs_program(self, node: ast.AST, at: TracedStep, seen: set[ast.AST]) -> bool:
        for call in calls_in(node):
            if self.fingerprint(call.func, at) in self._programs:
                return True
            helper, _ = self.definition(call.func, at)
            if isinstance(helper, ast.FunctionDef | ast.Lambda) and helper not in seen:
                seen.add(helper)
                called = {root_name(c) for c in calls_in(helper) if method_name(c) in ("", "forward")}
                passed = (*zip(parameters(helper), call.args, strict=False), *map(_pair, call.keywords))
                if any(name in called and self.fingerprint(v, at) in self._programs for name, v in passed):
                    return True
                if self._runs_program(helper, at, seen):
                    return True
        return False


def _pair(keyword: ast.keyword) -> tuple[str | None, ast.expr]:
    return keyword.arg, keyword.value


def _digest(parts: Iterable[str]) -> str:
    return hashlib.sha256("\0".join(parts).encode(errors="replace")).hexdigest()
