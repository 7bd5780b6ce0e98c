"""Makes two arguments share their memory."""

import itertools
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torchcase.explore.find.program import Change, Kind, Program, Start

_MAX_PAIRS = 3
_WAYS = {
    "one tensor passed twice": ["{b} = {a}"],
    "a tensor and its view": ["{b} = {a}.view_as({a})"],
    "a tensor and its first row": ["{b} = {a}[:1].expand_as({a})"],
    "a tensor and its transpose": ["{b} = {a}.mT"],
    "neighbours in one storage": ["memory = torch.stack([{a}, {b}])", "{a}, {b} = memory[0], memory[1]"],
    "overlapping tensors": [
        "memory = torch.cat([{a}.flatten(), {b}.flatten()[-1:]])",
        "{a}, {b} = memory[:-1].view_as({a}), memory[1:].view_as({b})",
    ],
}


def changes(start: Start) -> Iterator[Change]:
    pairs = itertools.combinations(start.program().inputs.tensors.items(), 2)
    alike = [
        (a, b, one.shape or ())
        for (a, one), (b, other) in pairs
        if (one.dtype, one.shape) == (other.dtype, other.shape)
    ]
    for first, second, shape in alike[:_MAX_PAIRS]:
        for label in _WAYS:
            is_square = len(shape) > 1 and shape[-1] == shape[-2]
            if is_square or "transpose" not in label:
                yield Change(Kind.SHARING, label, partial(_shared, label, first, second))


def _shared(way: str, first: int, second: int, program: Program) -> Program:
    if not {first, second} <= program.inputs.tensors.keys():
        return program
    statements = tuple(one.format(a=f"{{{first}}}", b=f"{{{second}}}") for one in _WAYS[way])
    return replace(program, inputs=replace(program.inputs, sharing=statements))
