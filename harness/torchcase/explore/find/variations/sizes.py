"""Varies sizes: none, one, around a vector's width, long enough to split a reduction, and broadcast."""

from collections.abc import Iterator, Sequence
from functools import partial

from torchcase.explore.find.program import Change, Kind, Program, Start

_SIZES = (0, 1, 2, 7, 8, 15, 16, 17, 33, 67, 131, 4099)
_MAX_ELEMENTS = 20_000
_MAX_VARIED = 3

# Places of operands, each with one of its dimensions.
Dimensions = Sequence[tuple[int, int]]


def changes(start: Start) -> Iterator[Change]:
    program = start.program()
    limit = max([_MAX_ELEMENTS, *(one.size for one in program.inputs.operands)])
    for dimensions in linked_dimensions(program):
        for size in _SIZES:
            changed = resized(dimensions, size, program)
            if changed != program and all(one.size <= limit for one in changed.inputs.operands):
                yield Change(Kind.SIZE, f"size {size}", partial(resized, dimensions, size))
    tensors = program.inputs.tensors
    for place in list(tensors)[:_MAX_VARIED] if len(tensors) > 1 else ():
        for dimension, size in enumerate(tensors[place].shape or ()):
            if size > 1:
                yield Change(Kind.SIZE, "a broadcast tensor", partial(resized, [(place, dimension)], 1))
    for rank, label in ((1, "a further dimension"), (2, "two further dimensions")) if tensors else ():
        yield Change(Kind.SIZE, label, partial(_with_batch, rank))


def linked_dimensions(program: Program) -> list[Dimensions]:
    """Guesses which dimensions must change together: all of one size, or of those the last or the first."""
    shapes = {place: one.shape or () for place, one in program.inputs.tensors.items()}
    every = [(place, index, size) for place, shape in shapes.items() for index, size in enumerate(shape)]
    groups: dict[tuple[tuple[int, int], ...], None] = {}
    for wanted in list(dict.fromkeys(size for _, _, size in reversed(every)))[:_MAX_VARIED]:
        alike = [(place, index) for place, index, size in every if size == wanted]
        last = [(place, index) for place, index in alike if index == len(shapes[place]) - 1]
        first = [(place, index) for place, index in alike if index == 0]
        groups |= dict.fromkeys(tuple(group) for group in (alike, last, first) if group)
    return list(groups)


def resized(dimensions: Dimensions, size: int, program: Program) -> Program:
    changed = {
        place: one.resized(
            tuple(size if (place, n) in dimensions else old for n, old in enumerate(one.shape))
        )
        for place, one in program.inputs.tensors.items()
        if one.shape
    }
    return program.with_operands(changed)


def _with_batch(rank: int, program: Program) -> Program:
    tensors = program.inputs.tensors
    most = max((len(one.shape or ()) for one in tensors.values()), default=0)
    changed = {
        place: one.resized((*(2, 3)[:rank], *(one.shape or ())))
        for place, one in tensors.items()
        if len(one.shape or ()) == most
    }
    return program.with_operands(changed)
