"""Evaluates the operations on whole blocks: those that rearrange one, and the matrix product.

A value's first axis runs over the programs of a batch, so an operation's axis 0 is NumPy's axis 1.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy

from . import elements
from .elements import Array, whole
from .ttir import Operation

Function = Callable[..., Array]


def function_for(operation: Operation) -> Function | None:
    """Returns what computes the operation's results from its operands, if it is one of this file's."""
    if not operation.types:
        return None
    given, result = operation.types[0], operation.types[-1]
    axis = 1 + int(operation.attribute("axis") or 0)

    def side_by_side(*values: Array) -> Array:
        return numpy.broadcast_arrays(*(whole(value, given) for value in values))

    def count_up() -> Array:
        start, end = int(operation.attribute("start")), int(operation.attribute("end"))
        return numpy.arange(start, end, dtype=numpy.int32)[None]

    def transpose(value: Array) -> Array:
        order = re.findall(r"\b\d+", operation.attribute("order"))
        return value.transpose(0, *(1 + int(position) for position in order))

    def gather(value: Array, indices: Array) -> Array:
        return numpy.take_along_axis(
            whole(value, given), whole(indices, result) % given.shape[axis - 1], axis
        )

    def multiply(left: Array, right: Array, total: Array) -> Array:
        # In full precision: tensor cores would round float32 to TF32 if the kernel allows it.
        sides = (whole(left, given), whole(right, operation.types[1]))
        if not elements.is_float(result):
            return numpy.matmul(*sides, dtype=total.dtype) + total
        product = numpy.matmul(*map(elements.widened, sides, operation.types))
        return elements.narrowed(product + elements.widened(total, result), result)

    def histogram(values: Array, mask: Array = True) -> Array:
        hits = whole(values, given)[..., None] == numpy.arange(result.shape[0])
        return (hits & numpy.asarray(mask)[..., None]).sum(1, dtype=numpy.int32)

    functions: dict[str, Function] = {
        "tt.broadcast": numpy.asarray,
        "tt.cat": lambda *values: numpy.concatenate(side_by_side(*values), 1),
        "tt.dot": multiply,
        "tt.expand_dims": lambda value: numpy.expand_dims(value, axis),
        "tt.gather": gather,
        "tt.histogram": histogram,
        "tt.join": lambda *values: numpy.stack(side_by_side(*values), -1),
        "tt.make_range": count_up,
        "tt.reshape": lambda value: whole(value, given).reshape(len(value), *result.shape),
        "tt.splat": lambda value: value.reshape(len(value), *[1] * len(result.shape)),
        "tt.split": lambda value: (value[..., 0], value[..., -1]),
        "tt.trans": transpose,
        "tt.unsplat": lambda value: value.reshape(len(value)),
    }
    return functions.get(operation.name)


def reduce(values: list[Array], axis: int, combine: Function) -> list[Array]:
    """Combines neighbours pairwise until one is left. A block's length is a power of two."""
    values = [numpy.moveaxis(value, axis, 0) for value in values]
    while len(values[0]) > 1:
        values = combine(*(value[::2] for value in values), *(value[1::2] for value in values))
    return [value[0] for value in values]


def scan(values: list[Array], axis: int, combine: Function, is_reverse: bool) -> list[Array]:
    """Combines each element with all before it, over distances that double."""
    order = slice(None, None, -1 if is_reverse else 1)
    values = [numpy.moveaxis(value, axis, 0)[order] for value in values]
    distance = 1
    while distance < len(values[0]):
        later = combine(*(value[:-distance] for value in values), *(value[distance:] for value in values))
        values = [numpy.concatenate([value[:distance], rest]) for value, rest in zip(values, later)]
        distance *= 2
    return [numpy.moveaxis(value[order], 0, axis) for value in values]
