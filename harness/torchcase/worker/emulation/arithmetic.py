"""Evaluates the operations that work element by element: arithmetic, comparisons and conversions."""

from __future__ import annotations

import operator
import re
from collections.abc import Callable

import numpy

from . import elements, libdevice
from .elements import Array, narrowed, signed, unsigned, widened, wrapped
from .errors import CannotEmulate
from .ttir import Operation, Type

Function = Callable[..., Array]


def _divide_towards_zero(dividend: Array, divisor: Array) -> Array:
    return (dividend - numpy.fmod(dividend, divisor)) // divisor


def _high_half(left: Array, right: Array) -> Array:
    wide = numpy.uint64 if left.itemsize < 8 else object
    return ((left.astype(wide) * right.astype(wide)) >> 8 * left.itemsize).astype(left.dtype)


def _float_remainder(dividend: Array, divisor: Array) -> Array:
    """Computes `%` by the instructions that it becomes. Unlike `fmod`, they round the quotient."""
    rest = libdevice.fused_multiply_add(-numpy.trunc(dividend / divisor), divisor, dividend)
    return numpy.where(numpy.isinf(divisor), dividend, rest)


def _ordering_zeros(extreme: Function, sign_bit: Function) -> Function:
    """Makes -0.0 less than 0.0, as it is for the GPU's minimum and maximum."""

    def pick(left: Array, right: Array) -> Array:
        tied = sign_bit(unsigned(left), unsigned(right)).view(left.dtype)
        return numpy.where(left == right, tied, extreme(left, right))

    return pick


_ON_SIGNED: dict[str, Function] = {
    "arith.addi": numpy.add,
    "arith.andi": numpy.bitwise_and,
    "arith.divsi": _divide_towards_zero,
    "arith.extsi": numpy.asarray,
    "arith.maxsi": numpy.maximum,
    "arith.minsi": numpy.minimum,
    "arith.muli": numpy.multiply,
    "arith.ori": numpy.bitwise_or,
    "arith.remsi": numpy.fmod,
    "arith.shrsi": numpy.right_shift,
    "arith.subi": numpy.subtract,
    "arith.trunci": numpy.asarray,
    "arith.xori": numpy.bitwise_xor,
    "math.absi": numpy.abs,
}
_ON_UNSIGNED: dict[str, Function] = {
    "arith.divui": numpy.floor_divide,
    "arith.extui": numpy.asarray,
    "arith.maxui": numpy.maximum,
    "arith.minui": numpy.minimum,
    "arith.remui": numpy.remainder,
    "arith.shli": numpy.left_shift,
    "arith.shrui": numpy.right_shift,
    "tt.mulhiui": _high_half,
}
_ON_FLOATS: dict[str, Function] = {
    "arith.addf": numpy.add,
    "arith.divf": numpy.divide,
    "arith.extf": numpy.asarray,
    "arith.maximumf": _ordering_zeros(numpy.maximum, numpy.bitwise_and),
    "arith.maxnumf": _ordering_zeros(numpy.fmax, numpy.bitwise_and),
    "arith.minimumf": _ordering_zeros(numpy.minimum, numpy.bitwise_or),
    "arith.minnumf": _ordering_zeros(numpy.fmin, numpy.bitwise_or),
    "arith.mulf": numpy.multiply,
    "arith.negf": numpy.negative,
    "arith.remf": _float_remainder,
    "arith.subf": numpy.subtract,
    "arith.truncf": numpy.asarray,
    "tt.fp_to_fp": numpy.asarray,
    "tt.precise_divf": numpy.divide,
    "tt.precise_sqrt": numpy.sqrt,
}
# These are most of a kernel's work on masks.
_ON_BITS = ("arith.andi", "arith.ori", "arith.xori")


def function_for(operation: Operation) -> Function | None:
    """Returns what computes the operation's result from its operands, if it is one of this file's."""
    name = operation.name
    if not operation.types:
        return _constant(operation, Type("i1")) if name == "arith.constant" else None
    if operation.attribute("rounding") == "rtz":
        raise CannotEmulate(f"the interpreter lacks {name} with rounding towards zero")
    given, result = operation.types[0], operation.types[-1]
    if name in _ON_BITS:
        return _ON_SIGNED[name]
    if name in _ON_SIGNED:
        return lambda *values: wrapped(_ON_SIGNED[name](*map(signed, values)), result)
    if name in _ON_UNSIGNED:
        return lambda *values: wrapped(_ON_UNSIGNED[name](*map(unsigned, values)), result)
    if name in _ON_FLOATS:
        return _on_floats(_ON_FLOATS[name], given, result)
    if name.startswith("math."):
        return _on_floats(libdevice.function_named(name), given, result)
    if name in _SPECIAL:
        return _SPECIAL[name](operation, result)
    conversions: dict[str, Function] = {
        "arith.bitcast": lambda value: value.view(elements.dtype_of(result)),
        "arith.fptosi": lambda value: elements.to_integer(widened(value, given), result, is_signed=True),
        "arith.fptoui": lambda value: elements.to_integer(widened(value, given), result, is_signed=False),
        "arith.select": _select,
        "arith.sitofp": lambda value: narrowed(signed(value), result),
        "arith.uitofp": lambda value: narrowed(unsigned(value), result),
        "tt.bitcast": lambda value: value.view(elements.dtype_of(result)),
        "tt.ptr_to_int": numpy.asarray,
    }
    return conversions.get(name)


def _on_floats(function: Function, given: Type, result: Type) -> Function:
    return lambda *values: narrowed(function(*(widened(value, given) for value in values)), result)


def _select(condition: Array, first: Array, second: Array) -> Array:
    # One scalar may choose between two blocks.
    return numpy.where(condition[(..., *[None] * (first.ndim - condition.ndim))], first, second)


def _constant(operation: Operation, kind: Type) -> Function:
    text = re.sub(r"^(\{.*\} )?(dense<)?|>? : .*", "", operation.text)
    if text.startswith(("[", '"')):
        raise CannotEmulate("the interpreter lacks constants whose elements differ")
    value = elements.constant(text, kind).reshape(1, *[1] * len(kind.shape))
    return lambda: value


def _compare_integers(operation: Operation, kind: Type) -> Function:
    """Reads a predicate such as `eq`, `slt` or `uge`."""
    compare, read = getattr(operator, operation.keyword[-2:]), signed
    if operation.keyword.startswith("u"):
        read = unsigned
    return lambda left, right: compare(read(left), read(right))


def _compare_floats(operation: Operation, kind: Type) -> Function:
    """Reads a predicate such as `olt` or `une`. With a NaN, an unordered one holds and an ordered one not."""
    predicate = operation.keyword
    relation = {"ord": lambda *values: True, "uno": lambda *values: False}.get(predicate)
    compare: Function = relation or getattr(operator, predicate[1:])

    def holds(left: Array, right: Array) -> Array:
        left, right = widened(left, kind), widened(right, kind)
        has_nan = numpy.isnan(left) | numpy.isnan(right)
        return compare(left, right) | has_nan if predicate[0] == "u" else compare(left, right) & ~has_nan

    return holds


def _clamp(operation: Operation, kind: Type) -> Function:
    suffix = "imumf" if operation.attribute("propagateNan") == "all" else "numf"
    larger, smaller = _ON_FLOATS[f"arith.max{suffix}"], _ON_FLOATS[f"arith.min{suffix}"]
    return _on_floats(lambda value, low, high: smaller(larger(value, low), high), kind, kind)


def _call_libdevice(operation: Operation, result: Type) -> Function:
    function = libdevice.function_named(operation.attribute("symbol"))

    def call(*values: Array) -> Array:
        value = function(*map(widened, values, operation.types))
        if elements.is_float(result):
            return narrowed(value, result)
        return elements.to_integer(value, result, is_signed=True)

    return call


def _inline_assembly(operation: Operation, kind: Type) -> Function:
    function = libdevice.function_of_ptx(operation.text.split('"')[1])
    if {one.element for one in operation.types} != {"f32"}:
        raise CannotEmulate("the interpreter lacks inline assembly on other types than float32")
    return _on_floats(function, kind, kind)


_SPECIAL: dict[str, Callable[[Operation, Type], Function]] = {
    "arith.cmpf": _compare_floats,
    "arith.cmpi": _compare_integers,
    "arith.constant": _constant,
    "tt.clampf": _clamp,
    "tt.elementwise_inline_asm": _inline_assembly,
    "tt.extern_elementwise": _call_libdevice,
    "ub.poison": lambda _, kind: lambda: numpy.zeros([1] * (1 + len(kind.shape)), elements.dtype_of(kind)),
}
