"""Varies the values in tensors. Each kind is one further call of a graph that is compiled already."""

import math
import random
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy

from torchcase.explore.find.program import Number, Operand, Program, number_type
from torchcase.explore.find.variations.dtypes import fitted

OWN = "its own values"
# The kinds that fail in like ways: an intermediate result leaves its dtype's range, or is no number.
EXTREME = {"subnormals", "the dtype's limits"}
HUGE_INTEGERS = {"large integers", "the integer's limits"}
HUGE = {"large values", "the dtype's limits"}
NOT_FINITE = {"NaN", "infinities", "mixed special values"}


@dataclass(frozen=True)
class FloatLimits:
    largest: float
    smallest_normal: float
    epsilon: float


_LIMITS = {
    "float16": FloatLimits(65504.0, 6.104e-05, 2.0**-10),
    "bfloat16": FloatLimits(3.38e38, 1.1755e-38, 2.0**-7),
    "float32": FloatLimits(3.4e38, 1.1755e-38, 2.0**-23),
    "float64": FloatLimits(1.79e308, 2.2251e-308, 2.0**-52),
}


def _both_signs(*values: float) -> list[float]:
    return [sign * value for value in values for sign in (1, -1)]


def _edges_of_overflow(limits: FloatLimits) -> list[float]:
    """Returns values around those at which `exp`, and half of it, begin to overflow."""
    edge = math.log(limits.largest)
    return _both_signs(*(round(edge + step, 2) for step in (-0.5, 0.3, 0.6, 20)))


def _largest(limits: FloatLimits) -> list[float]:
    return _both_signs(limits.largest, limits.largest / 2, float(f"{2 * math.sqrt(limits.largest):.2g}"))


def _smallest(limits: FloatLimits) -> list[float]:
    normal = limits.smallest_normal
    return _both_signs(normal / 4, normal, float(f"{math.sqrt(normal) / 1e5:.2g}"))


_FLOATS: dict[str, Callable[[FloatLimits], Sequence[float]]] = {
    "zeros of both signs": lambda _: (0.0, -0.0),
    "subnormals": _smallest,
    "tiny values": lambda limits: _both_signs(1e-4, 1e-7, 1e-12, 1 - limits.epsilon),
    "ties": lambda _: _both_signs(0.5, 1.0, 1.5, 2.0, 2.5, 3.0),
    "the edges of overflow": _edges_of_overflow,
    # The huge ones have one sign, or they would cancel in a sum and leave only its rounding.
    "large values": lambda limits: [*_both_signs(20.5, 300.0, 1e4), *[3e9, 1e15] * (limits.largest > 1e15)],
    "decimal fractions": lambda _: (0.1, 0.1, 0.2, 0.3, 0.6, 0.7, 0.9, 1.0, 1.0, 3.0, 0.01, 0.05),
    # These come last, since they can spoil a module's running statistics for the calls after them.
    "the dtype's limits": _largest,
    "NaN": lambda _: (math.nan,),
    "infinities": lambda _: (math.inf, -math.inf),
    "mixed special values": lambda _: (0.0, -0.0, 1.0, -1.0, math.inf, -math.inf, math.nan),
}
_INTEGERS: dict[str, Callable[[int, int], Sequence[int]]] = {
    "integer zeros and ones": lambda low, high: (0, 1),
    "negative integers": lambda low, high: (-1, -2, -3, -7, 2, 5),
    "the integer's limits": lambda low, high: (low, high, high - 1, low + 1, -1, 1),
    "large integers": lambda low, high: (100, -100, 127, 40000, 2**24 + 1, 2**31 + 1, 2**53 + 1),
    "the usual ignore_index": lambda low, high: (-100,),
}
_MASKS = {"False in a mask": (0,), "True in a mask": (1,)}


def rounds_of(program: Program, seed: int) -> dict[str, Program]:
    """Returns the program with each kind of values that it has a tensor for, its own first."""
    rounds, tensors = {OWN: program}, program.inputs.tensors
    for name in (*_MASKS, *_INTEGERS, *_FLOATS):
        chooser = random.Random(f"{seed} {name}")
        pools = {
            place: pool for place, one in tensors.items() if one.size and (pool := _pool(name, one.dtype))
        }
        if pools:
            # Some operators refuse a special value in one argument, and take it in another.
            places = list(pools) if chooser.random() < 0.6 else [chooser.choice(list(pools))]
            share = chooser.choice((1.0, 1.0, 0.5, 0.1))
            changed = {place: _sprinkled(tensors[place], pools[place], share, chooser) for place in places}
            rounds[name] = program.with_operands(changed)
    return rounds


def _pool(name: str, dtype: str) -> Sequence[Number]:
    if name in _FLOATS and dtype in _LIMITS:
        return _FLOATS[name](_LIMITS[dtype])
    if dtype == "bool":
        return _MASKS.get(name, ())
    if name in _INTEGERS and number_type(dtype) is int:
        limits = numpy.iinfo(dtype)
        return [fitted(one, dtype) for one in _INTEGERS[name](limits.min, limits.max)]
    return ()


def _sprinkled(operand: Operand, pool: Sequence[Number], share: float, chooser: random.Random) -> Operand:
    """Replaces a share of the elements, and always one in vector code and one in the scalar tail."""
    elements = list(operand.resized(operand.shape).elements)
    always = (0, (operand.size - 1) % len(elements))
    for index in range(len(elements)):
        if index in always or chooser.random() < share:
            elements[index] = chooser.choice(pool)
    return replace(operand, elements=tuple(elements))
