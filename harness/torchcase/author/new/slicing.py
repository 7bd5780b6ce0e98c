"""Picks the steps that a program and its calls need, and leaves the reporter's checks behind."""

import ast
import builtins
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from torchcase.author.new import torch_api
from torchcase.author.new.effects import changed_by
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.imports import missing_import
from torchcase.author.new.notes import Remark, Unconvertible
from torchcase.author.new.steps import MARK, TracedStep
from torchcase.author.scopes import Definition, calls_in, method_name

_ALWAYS_THERE = {*dir(builtins), "__file__", "__class__"}
# Reports cut from a test suite lean on a `device` that the suite provides.
DEVICE_NAMES = ("device", "DEVICE", "GPU_TYPE")


@dataclass(frozen=True)
class Slice:
    steps: tuple[TracedStep, ...]
    # Names that no step binds, but that plainly mean a module or the device.
    unbound: frozenset[str]
    notes: tuple[Remark, ...]


def needed_steps(
    flow: DataFlow, calls: Sequence[TracedStep], roots: Iterable[TracedStep], loss: Sequence[TracedStep]
) -> Slice:
    """`loss` holds steps that run after a call. They are not in the slice, but what they read is."""
    return _Slicer(flow, calls, loss).run(roots)


class _Slicer:
    def __init__(self, flow: DataFlow, calls: Sequence[TracedStep], loss: Sequence[TracedStep]) -> None:
        self._flow = flow
        self._calls = calls
        self._loss = loss
        self._kept: set[TracedStep] = set()
        self._unbound: set[str] = set()
        self._notes: list[Remark] = []
        # Changes between calls that use a result or a gradient, and the names that they change.
        self._dropped: list[tuple[TracedStep, set[str]]] = []
        last = calls[-1]
        self._in_time = [
            step
            for step in flow.trace.steps
            if step.index < last.index or any(loop in step.within for loop in last.loops)
        ]
        self._has_star_import = bool(flow.binders("*"))

    def run(self, roots: Iterable[TracedStep]) -> Slice:
        for step in (*roots, *self._calls, *self._flow.binders("*"), *self._flow.binders("annotations")):
            self._keep(step)
        for step in self._loss:
            self._need(step.reads - self._flow.trace.products, step, step)
        effects = {step: changed for step in self._in_time if (changed := self._effect(step)) is not None}
        size = 0
        while size != len(self._kept):
            size = len(self._kept)
            self._keep_what_functions_read()
            for step, changed in effects.items():
                if step not in self._kept and self._concerns_the_program(step, changed):
                    self._keep_effect(step)
        for step, changed in self._dropped:
            if self._would_have_mattered(step, changed):
                self._notes.append(
                    Remark(step.line, "left out: code between calls cannot see a call's results")
                )
        steps = sorted(self._kept, key=lambda step: step.index)
        return Slice(tuple(steps), frozenset(self._unbound), tuple(dict.fromkeys(self._notes)))

    def _keep(self, first: TracedStep) -> None:
        pending = [first]
        while pending:
            step = pending.pop()
            if step in self._kept or step in self._loss:
                continue
            if step.reads & self._flow.trace.products or (step.kind == "call" and step not in self._calls):
                raise Unconvertible(
                    first.line,
                    "this depends on the result of a compiled or exported call, which a case cannot pass on. "
                    "Put both calls in one function and compile that, or build this input another way",
                )
            self._kept.add(step)
            pending += step.within
            for name in sorted(step.reads):
                pending += self._sources(name, step, step)

    def _need(self, names: set[str], at: TracedStep, reader: TracedStep) -> None:
        for name in sorted(names):
            for source in self._sources(name, at, reader):
                self._keep(source)

    def _sources(self, name: str, at: TracedStep, reader: TracedStep) -> list[TracedStep]:
        sources = self._flow.sources(name, at)
        if any(isinstance(source.node, ast.Import) for source in sources):
            # `import torch._dynamo` binds `torch` too, and each such line counts.
            binders = self._flow.binders(name)
            return [step for step in binders if isinstance(step.node, ast.Import) and step.index < at.index]
        if not (sources or name in reader.binds - reader.reads or self._is_provided(name, reader)):
            # A compound statement may bind a name before it reads it.
            if name in reader.binds and not isinstance(reader.node, ast.Assign | ast.AugAssign):
                return []
            line = _line_of(name, reader)
            raise Unconvertible(line, f"`{name.partition(MARK)[0]}` is never defined. Add its definition")
        return sources

    def _is_provided(self, name: str, reader: TracedStep) -> bool:
        if name in _ALWAYS_THERE:
            return True
        as_module = any(
            isinstance(node, ast.Attribute) and getattr(node.value, "id", "") == name
            for node in ast.walk(reader.node)
        )
        if name in DEVICE_NAMES or missing_import(name, as_module):
            self._unbound.add(name)
            return True
        return self._has_star_import

    def _keep_what_functions_read(self) -> None:
        """A function looks its globals up when it is called, which may be at any later step."""
        ordered = sorted((*self._kept, *self._loss), key=lambda step: step.index)
        for reader in ordered:
            later = [step for step in ordered if step.index > reader.index] or [reader]
            for name in sorted(reader.reads_later - _declared_global(reader) - self._flow.trace.products):
                self._need({name}, later[-1], reader)
            for name in reader.reads_later:
                for source in {source for step in later for source in self._flow.sources(name, step)}:
                    self._keep(source)

    def _effect(self, step: TracedStep) -> set[str] | None:
        flow = self._flow
        if step.session != self._calls[0].session or flow.runs_eagerly(step):
            return None
        changed = changed_by(step, flow)
        if changed is None or isinstance(step.node, Definition):
            return changed
        between = step.index > self._calls[0].index or any(
            loop in step.within for loop in self._calls[0].loops
        )
        methods = {method_name(call) for call in calls_in(step.node)}
        if "step" in methods and between and "optim" in self._spelled_out(step):
            self._notes.append(
                Remark(step.line, "the optimizer's step is left out: every call sees the same weights")
            )
            return None
        if not between and any(flow.path(call.func) in torch_api.RESETS for call in calls_in(step.node)):
            return None
        # The harness differentiates each call itself, and leaves `.grad` empty.
        reads_grad = any(
            isinstance(node, ast.Attribute) and node.attr == "grad" for node in ast.walk(step.node)
        )
        if methods & {"backward", "zero_grad"} or (reads_grad and (between or self._follows_a_run(step))):
            self._dropped += [(step, changed)] if between and isinstance(step.node, ast.AugAssign) else []
            return None
        if flow.products(step):
            self._dropped += [(step, changed)] if between else []
            return None
        return None if self._uses_a_run(step) else changed

    def _would_have_mattered(self, step: TracedStep, changed: set[str]) -> bool:
        in_place = any(re.fullmatch(r"[a-z]\w*[a-z]_", method_name(call)) for call in calls_in(step.node))
        sources = (source for name in changed for source in self._flow.sources(name, step))
        return in_place or any(not _is_import(s) and self._shares_with_kept(s, set()) for s in sources)

    def _spelled_out(self, step: TracedStep) -> str:
        return " ".join(ast.unparse(source.node) for source in (step, *self._flow.inputs(step))).lower()

    def _follows_a_run(self, step: TracedStep) -> bool:
        return any(s.kind == "call" or self._flow.runs_eagerly(s) for s in self._in_time[: step.index])

    def _uses_a_run(self, step: TracedStep) -> bool:
        pending, seen = [step], {step}
        while pending:
            for source in set(self._flow.inputs(pending.pop())) - seen:
                if self._flow.runs_eagerly(source):
                    return True
                seen.add(source)
                pending.append(source)
        return False

    def _concerns_the_program(self, step: TracedStep, changed: set[str]) -> bool:
        if isinstance(step.node, ast.Break | ast.Continue | ast.If) and not changed:
            return not step.loops or step.loops[-1] in self._kept
        own = [s for name in changed for s in self._flow.sources(name, step) if not _is_import(s)]
        return not own or any(self._shares_with_kept(source, set()) for source in own)

    def _shares_with_kept(self, source: TracedStep, seen: set[TracedStep]) -> bool:
        """Whether the object is needed, or may be a part or view of one that is."""
        if source in self._kept:
            return True
        seen.add(source)
        if re.search(r"\.clone\(|deepcopy\(", ast.unparse(source.node)):
            return False
        if re.search(r"Library\(|ExitStack\(|Mode\(", ast.unparse(source.node)):
            return True
        parents = (parent for name in source.reads for parent in self._flow.sources(name, source))
        return any(
            parent not in seen and self._shares_with_kept(parent, seen)
            for parent in parents
            if not (_is_import(parent) or isinstance(parent.node, Definition) or _is_literal(parent))
        )

    def _keep_effect(self, step: TracedStep) -> None:
        before = set(self._kept), set(self._unbound)
        try:
            self._keep(step)
        except Unconvertible:
            variables = [source for source in self._flow.inputs(step) if isinstance(source.node, ast.Assign)]
            if any(source in before[0] for source in variables):
                raise
            self._kept, self._unbound = before
            self._notes.append(Remark(step.line, "left out, because it uses a name that is never defined"))


def _is_import(step: TracedStep) -> bool:
    return isinstance(step.node, ast.Import | ast.ImportFrom)


def _is_literal(step: TracedStep) -> bool:
    return isinstance(step.value, ast.Constant)


def _declared_global(step: TracedStep) -> set[str]:
    return {name for node in ast.walk(step.node) if isinstance(node, ast.Global) for name in node.names}


def _line_of(name: str, reader: TracedStep) -> int:
    mentions = (node for node in ast.walk(reader.node) if isinstance(node, ast.Name) and node.id == name)
    return min((getattr(node, "lineno", 0) or reader.line for node in mentions), default=reader.line)
