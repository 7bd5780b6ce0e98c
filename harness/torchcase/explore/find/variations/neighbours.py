"""Gives an operator company: a view before it, a neighbour that fuses with it, or a write after it."""

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torchcase.explore.find.program import Change, Kind, Program, Start

_VIEWS = (
    "{tensor}.mT",
    "{tensor}[..., 1:]",
    "{tensor}[..., ::2]",
    "{tensor}[1:]",
    "{tensor}[:1].expand_as({tensor})",
)
_PRODUCERS = (
    *("({tensor} * 2)", "({tensor} + 1)", "{tensor}.flip(-1)", "{tensor}.roll(1, -1)", "{tensor}.clone()"),
    *("torch.cat([{tensor}, {tensor}], -1)", "torch.nn.functional.pad({tensor}, (1, 1))"),
    *("torch.full_like({tensor}, 3)", "torch.zeros_like({tensor})", "({tensor} > 0).to({tensor}.dtype)"),
    "torch.arange({tensor}.numel()).view({tensor}.shape).to({tensor}.dtype)",
)
_CONSUMERS = (
    *("y * 2", "y + x", "y.double()", "y > 0", "y.sum()", "y.sum(-1)", "y.sum(0)", "y.flip(-1)", "y.mT + 1"),
    *(
        "y.flatten()[1::2] + 1",
        "torch.cat([y, y])",
        "torch.nn.functional.pad(y, (1, 1))",
        "y - y.sum(-1, keepdim=True)",
    ),
)
_WRITES = ("y.add_(1)", "y[0] = 1", "x.add_(1)", "x[0] = 1", "x.copy_(y)", "x += y", "x[1:] = y[:-1]")


def changes(start: Start) -> Iterator[Change]:
    if not (start.is_operator and start.program().inputs.tensors):
        return
    for kind, expressions in ((Kind.VIEW_BEFORE, _VIEWS), (Kind.NEIGHBOUR_BEFORE, _PRODUCERS)):
        for one in expressions:
            yield Change(kind, f"`{one.format(tensor='x')}` before it", partial(_after_expression, one))
    for one in _CONSUMERS:
        yield Change(Kind.NEIGHBOUR_AFTER, f"`{one}` after it", partial(_before_statement, f"y = {one}"))
    for one in _WRITES:
        yield Change(Kind.WRITE_AFTER, f"`{one}` after it", partial(_before_statement, one))
    if start.sample.in_place:
        yield Change(Kind.IN_PLACE, "its in-place form", _in_place)


def _after_expression(expression: str, program: Program) -> Program:
    return replace(program, before=(*program.before, expression))


def _before_statement(statement: str, program: Program) -> Program:
    return replace(program, after=(*program.after, statement))


def _in_place(program: Program) -> Program:
    return replace(program, in_place=True)
