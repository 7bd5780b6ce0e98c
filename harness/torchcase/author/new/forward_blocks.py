"""Ends a `with` block where the reporter did: after the call, but before its backward pass.

The harness runs `loss` while `calls()` waits at its `yield`, so the block would otherwise cover both passes.
Under autocast, that changes the gradients.
"""

import ast
from collections.abc import Iterator, Sequence
from dataclasses import replace

from torchcase.author.new.backward import Loss
from torchcase.author.new.steps import MARK, TracedStep, assignment, name_of

_STACK = f"forward_only{MARK}0"


def end_forward_blocks(steps: Sequence[TracedStep], loss: Loss) -> tuple[list[TracedStep], Loss]:
    """The result may use `contextlib`."""
    left = {header for _, header in loss.leaves}
    headers = {step.index: step for step in steps if step.kind == "header" and step.index in left}
    if not headers:
        return list(steps), loss
    stack = ast.Call(ast.Attribute(name_of("contextlib"), "ExitStack", ast.Load()), [], [])
    result = [TracedStep(-1, 1, assignment(_STACK, stack), "statement", (), (), (), 0)]
    for step in steps:
        ended = {index: header for index, header in headers.items() if (step.index, index) in loss.leaves}
        result += _on_the_stack(step, ended) if ended else [step]
    inside = sum(any(header.index in headers for header in step.within) for step in loss.steps[:-1])
    close = replace(loss.steps[inside], node=ast.Expr(_method("close")))
    return result, replace(loss, steps=(*loss.steps[:inside], close, *loss.steps[inside:]))


def _on_the_stack(call: TracedStep, ended: dict[int, TracedStep]) -> Iterator[TracedStep]:
    """`ended` is outermost first."""
    # Should the call raise, `loss` does not run, and this block ends the others.
    block = replace(call, kind="header", node=ast.With([ast.withitem(name_of(_STACK))], [], lineno=0))
    within = (*(header for header in call.within if header.index not in ended), block)
    for header in ended.values():
        assert isinstance(header.node, ast.With)
        for item in header.node.items:
            entry, target = _method("enter_context", item.context_expr), item.optional_vars
            node = ast.Assign([target], entry, lineno=0) if target else ast.Expr(entry)
            yield replace(call, kind="statement", node=node, within=within)
    yield replace(call, within=within)


def _method(name: str, *arguments: ast.expr) -> ast.Call:
    return ast.Call(ast.Attribute(name_of(_STACK), name, ast.Load()), list(arguments), [])
