"""Varies the Python numbers among the arguments, and swaps scalars for tensors."""

import math
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

from torchcase.explore.find.program import Change, Kind, Number, Operand, Program, Start

_FOR_FLOATS = (0.0, -0.0, 1.0, -1.0, 0.5, 0.1, -2.5, 2, 1e-30, 1e30, math.inf, -math.inf, math.nan)
_FOR_INTEGERS = (0, 1, -1, 2, 3, -2)
_FOR_TENSORS = (0, -1, 2, 300, 2**31, -0.0, 0.1, -2.5, 70000.0, 1e300, math.inf, math.nan)
_MAX_VARIED = 4


def changes(start: Start) -> Iterator[Change]:
    inputs = start.program().inputs
    numbers = [(place, one) for place, one in enumerate(inputs.operands) if one.shape is None]
    for place, one in numbers[-_MAX_VARIED:]:
        for value in _FOR_FLOATS if one.is_float else _FOR_INTEGERS:
            if repr(value) != repr(one.elements[0]):
                yield Change(
                    _kind(Kind.NUMBER, value),
                    f"the number {value}",
                    partial(_with_operand, place, _number(value)),
                )
        if one.is_float:
            tensor = replace(one, dtype="float32", shape=())
            yield Change(Kind.SCALAR, "a tensor for a number", partial(_with_operand, place, tensor))
    for place, one in list(inputs.tensors.items())[:_MAX_VARIED]:
        if one.shape:
            yield Change(
                Kind.SCALAR, "a tensor of no dimensions", partial(_with_operand, place, one.resized(()))
            )
        for value in _FOR_TENSORS if len(inputs.tensors) > 1 else ():
            yield Change(
                _kind(Kind.SCALAR, value),
                f"{value} for a tensor",
                partial(_with_operand, place, _number(value)),
            )


def _kind(usual: Kind, value: float) -> Kind:
    is_usual = value == 0 or not math.isfinite(value) or 1e-4 < abs(value) < 128
    return usual if is_usual else Kind.EXTREME_NUMBER


def _number(value: Number) -> Operand:
    return Operand(type(value).__name__, None, (value,))


def _with_operand(place: int, operand: Operand, program: Program) -> Program:
    return program.with_operands({place: operand})
