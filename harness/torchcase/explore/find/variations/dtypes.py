"""Varies dtypes: of all float tensors, of all integer tensors, or of one alone."""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy

from torchcase.explore.find.program import Change, Kind, Number, Operand, Program, Start, number_type

FLOATS = ("float16", "bfloat16", "float32", "float64")
_INTEGERS = ("int8", "uint8", "int16", "int32", "int64")
_FOR_ONE = ("float16", "bfloat16", "float64", "int8", "int64", "bool")
_MAX_MIXED = 3


def changes(start: Start) -> Iterator[Change]:
    tensors = start.program().inputs.tensors
    floats = [place for place, one in tensors.items() if one.is_float]
    others = [place for place in tensors if place not in floats]
    for dtype in FLOATS if start.sample.is_module else (*FLOATS, *_INTEGERS, "bool", "complex64"):
        if any(tensors[place].dtype != dtype for place in floats) or (not floats and start.sample.is_module):
            yield Change(Kind.DTYPE, dtype, partial(_converted, floats, dtype, with_module=True))
    for dtype in ("uint8", "int32") if floats else (*_INTEGERS, "bool"):
        if any(tensors[place].dtype != dtype for place in others):
            yield Change(Kind.DTYPE, f"{dtype} for integers", partial(_converted, others, dtype))
    for place in list(tensors)[:_MAX_MIXED] if len(tensors) > 1 or start.sample.is_module else ():
        for dtype in (dtype for dtype in _FOR_ONE if dtype != tensors[place].dtype):
            yield Change(Kind.MIXED_DTYPE, f"one {dtype} tensor", partial(_converted, [place], dtype))


def _converted(places: Sequence[int], dtype: str, program: Program, with_module: bool = False) -> Program:
    tensors = program.inputs.tensors
    changed = {place: as_dtype(tensors[place], dtype) for place in places if place in tensors}
    conversion = f".to(torch.{dtype})" if with_module and program.start.sample.is_module else ""
    return replace(program.with_operands(changed), conversion=program.conversion + conversion)


def as_dtype(operand: Operand, dtype: str) -> Operand:
    elements, number = operand.elements, number_type(dtype)
    if number is complex:
        elements = tuple(
            complex(one.real, other.real) for one, other in zip(elements, elements[::-1], strict=True)
        )
    elif number is float:
        elements = tuple(float(one.real) for one in elements)
    else:
        # Small floats would all round to zero.
        scale = 3 if operand.is_float else 1
        elements = tuple(fitted(scale * one.real, dtype) for one in elements)
    return replace(
        operand, dtype=dtype, elements=elements, requires_grad=operand.requires_grad and number is not int
    )


def fitted(value: float, dtype: str) -> Number:
    """Returns an integer near the value that the dtype can hold."""
    if dtype == "bool":
        return int(value > 0)
    limits = numpy.iinfo(dtype)
    finite = value if value == value else 0
    return round(min(max(abs(finite) if limits.min == 0 else finite, limits.min), limits.max))
