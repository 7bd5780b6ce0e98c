"""Finds outside state that the program changes, which only `observe()` lets the harness compare."""

import ast
from collections.abc import Iterator, Sequence

from torchcase.author.new.effects import changed_in_place
from torchcase.author.new.flow import DataFlow
from torchcase.author.new.steps import TracedStep, name_of
from torchcase.author.scopes import bound_names, free_names, root_name


def outside_state(flow: DataFlow, steps: Sequence[TracedStep]) -> list[ast.expr]:
    first_call = next(step for step in steps if step.kind == "call")
    early = [step for step in steps if step.index < first_call.index and not step.loops]
    variables = {name for step in early if isinstance(step.node, ast.Assign) for name in step.binds}
    found: list[ast.expr] = []
    for step in steps:
        found += [name_of(name) for name in _changed_later(step) if name in variables]
    for step in early:
        if isinstance(step.node, ast.ClassDef):
            found += _class_state(step.node, steps)
        elif isinstance(step.node, ast.Assign) and len(step.binds) > 1:
            found += map(name_of, _inspected_only(step, steps, flow.trace.steps[first_call.index :]))
    return list({ast.unparse(node): node for node in found}.values())


def _changed_later(step: TracedStep) -> Iterator[str]:
    outer = {id(name) for name, later in free_names(step.node) if later}
    for node in ast.walk(step.node):
        if isinstance(node, ast.Name) and id(node) in outer and not isinstance(node.ctx, ast.Load):
            yield node.id
        elif (changed := changed_in_place(node)) and any(id(part) in outer for part in ast.walk(changed)):
            root = root_name(changed)
            if any(id(part) in outer and getattr(part, "id", "") == root for part in ast.walk(changed)):
                yield root or ""


def _class_state(kind: ast.ClassDef, steps: Sequence[TracedStep]) -> Iterator[ast.expr]:
    declared = bound_names(*(line for line in kind.body if isinstance(line, ast.Assign | ast.AnnAssign)))
    declared -= {
        name for line in kind.body if getattr(line, "value", True) is None for name in bound_names(line)
    }
    is_dataclass = any("dataclass" in ast.unparse(decorator) for decorator in kind.decorator_list)
    changed = (changed_in_place(node) for step in steps if step.reads_later for node in ast.walk(step.node))
    names = {node.attr for node in changed if isinstance(node, ast.Attribute)}
    for name in () if is_dataclass else sorted(declared & names):
        yield ast.Attribute(name_of(kind.name), name, ast.Load())


def _inspected_only(
    unpacking: TracedStep, kept: Sequence[TracedStep], later: Sequence[TracedStep]
) -> list[str]:
    """`log`, in `step, log = make()`, if the reporter looks at it after the calls."""
    used = {name for step in kept for name in step.reads | step.reads_later}
    return sorted(unpacking.binds & {name for step in later for name in step.reads} - used)
