"""Makes a change between two calls, which tests whether the compiler's guards notice it."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

from torchcase.explore.find.program import Change, Kind, Program, Start


def changes(start: Start, others: Sequence[Change], kind: Kind) -> Iterator[Change]:
    """Yields the changes of one kind: some of the `others`, made for the second call or for the first."""
    dynamic = (Kind.SIZE,) if start.is_operator else (Kind.SIZE, Kind.NUMBER)
    suited = (Kind.SHARING, Kind.LAYOUT) if kind is Kind.GUARDED else dynamic
    plain = start.program()
    for change in (one for one in others if one.kind in suited):
        operands = change.apply(plain).inputs.operands
        if all(operands[place] == plain.inputs.operands[place] for place in start.keyword_places):
            yield Change(kind, f"{change.label} in a later call", partial(_later, change))
            yield Change(kind, f"{change.label} in an earlier call", partial(_earlier, change))


def _later(change: Change, program: Program) -> Program:
    return replace(change.apply(program), earlier=(program.inputs,))


def _earlier(change: Change, program: Program) -> Program:
    return replace(program, earlier=(change.apply(program).inputs,))
