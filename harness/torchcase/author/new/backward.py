"""Finds the reporter's backward pass, which becomes `loss(output)`."""

import ast
from collections.abc import Sequence
from dataclasses import dataclass, replace

from torchcase.author.new.flow import DataFlow
from torchcase.author.new.notes import Remark
from torchcase.author.new.steps import MARK, TracedStep
from torchcase.author.new.torch_api import argument
from torchcase.author.scopes import calls_in, method_name


@dataclass(frozen=True)
class Loss:
    # The name of the call's result in `steps`, the last of which is a `return`.
    output: str
    steps: tuple[TracedStep, ...]
    # Pairs of indexes: a call, and a `with` block that holds it but not its backward pass.
    leaves: frozenset[tuple[int, int]] = frozenset()


def find_loss(flow: DataFlow, calls: Sequence[TracedStep]) -> tuple[Loss | None, list[Remark]]:
    """None leaves the harness to differentiate every output."""
    sinks = {call: _sinks(flow, call) for call in calls}
    found = [step for steps in sinks.values() for step in steps]
    if not found:
        return None, []
    losses = [_loss(flow, call, steps[-1]) if steps else None for call, steps in sinks.items()]
    if losses[0] and all(losses) and len({_shape(loss) for loss in losses if loss}) == 1:
        repeated = [step for step in sinks[calls[0]][:-1] if step not in losses[0].steps]
        notes = [Remark(step.line, "only a call's last backward pass is kept") for step in repeated]
        notes += [
            Remark(header.line, "left out: this block, which holds only the loss or the backward pass")
            for step in losses[0].steps
            for header in _blocks_around(step, but_not=calls[0])
        ]
        leaves = frozenset(
            (call.index, header.index)
            for call, steps in sinks.items()
            for header in _blocks_around(call, but_not=steps[-1])
        )
        return replace(losses[0], leaves=leaves), notes
    text = "a case has one loss for every call, so all outputs are differentiated instead of this"
    return None, [Remark(found[0].line, text)]


def _blocks_around(step: TracedStep, but_not: TracedStep) -> list[TracedStep]:
    return [h for h in step.within if isinstance(h.node, ast.With) and h not in but_not.within]


def _sinks(flow: DataFlow, call: TracedStep) -> list[TracedStep]:
    later = flow.trace.steps[call.index + 1 :]
    return [step for step in later if call.binds & flow.products(step) and _differentiated(flow, step)]


def _differentiated(flow: DataFlow, step: TracedStep) -> ast.expr | None:
    for call in calls_in(step.node) if step.kind == "statement" else ():
        if flow.path(call.func) in ("torch.autograd.grad", "torch.autograd.backward"):
            value = argument(call, 0, "outputs", "tensors")
            weights = argument(
                call, 2 if method_name(call) != "backward" else 1, "grad_outputs", "grad_tensors"
            )
        elif isinstance(call.func, ast.Attribute) and call.func.attr == "backward":
            value, weights = call.func.value, argument(call, 0, "gradient")
        else:
            continue
        value, weights = _only_item(value), _only_item(weights)
        if weights is None or isinstance(value, ast.Tuple | ast.List) or value is None:
            return value
        return ast.Call(ast.Attribute(ast.BinOp(value, ast.Mult(), weights), "sum", ast.Load()), [], [])
    return None


def _only_item(node: ast.expr | None) -> ast.expr | None:
    if isinstance(node, ast.Constant):
        return None
    return node.elts[0] if isinstance(node, ast.Tuple | ast.List) and len(node.elts) == 1 else node


def _loss(flow: DataFlow, call: TracedStep, sink: TracedStep) -> Loss | None:
    last = replace(sink, node=ast.Return(_differentiated(flow, sink)))
    steps, pending = {last}, [last]
    while pending:
        step = pending.pop()
        if (
            step.reads & flow.trace.products - call.binds
            or step.loops != call.loops
            or flow.runs_eagerly(step)
        ):
            return None
        sources = {source for name in step.reads for source in flow.sources(name, step)}
        after = {source for source in sources if source.index > call.index} - steps
        if any(source.index >= step.index for source in after):
            return None
        steps |= after
        pending += after
    return Loss(min(call.binds), tuple(sorted(steps, key=lambda step: step.index)))


def _shape(loss: Loss) -> str:
    """The same for two losses that differ only in the names of their own variables."""
    own = {name for step in loss.steps for name in step.binds} | {loss.output}
    nodes = [node for step in loss.steps for node in ast.walk(step.node)]
    words = (getattr(node, "id", None) or getattr(node, "attr", None) or _literal(node) for node in nodes)
    return " ".join("_" if word in own else word.partition(MARK)[0] for word in words)


def _literal(node: ast.AST) -> str:
    return repr(node.value) if isinstance(node, ast.Constant) else type(node).__name__
