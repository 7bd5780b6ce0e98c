"""Decides where two NumPy arrays differ beyond the tolerance, and measures by how much."""

import math
from typing import Any

import numpy

from torchcase.case.declaration import Tolerance
from torchcase.checks.base.flat import Array, Flat, mask_of, narrowing, pieces

# (rtol, atol), as torch.testing has them.
TOLERANCES = {
    "float16": (1e-3, 1e-5),
    "bfloat16": (1.6e-2, 1e-5),
    "float32": (1.3e-6, 1e-5),
    "float64": (1e-7, 1e-7),
    "complex32": (1e-3, 1e-5),
    "complex64": (1.3e-6, 1e-5),
    "complex128": (1e-7, 1e-7),
}


def outside_tolerance(eager: Flat, other: Flat, dtype: str, declared: Tolerance) -> Array:
    """Returns a mask of the elements that differ. NaN equals NaN, and a zero's sign is ignored."""
    rtol, atol = TOLERANCES.get(dtype, (0.0, 0.0))
    # A fixed atol would accept anything at all for a tensor whose values are all tiny.
    atol *= scale_of(eager, at_most=1.0)
    is_exact = _is_integral(eager.elements) and _is_integral(other.elements)
    rtol = rtol if declared.rtol is None or is_exact else declared.rtol
    atol = atol if declared.atol is None or is_exact else declared.atol

    def differs(ours: Array, theirs: Array) -> Array:
        mask = _may_be_apart(ours, theirs, atol)
        if mask.any():
            some = narrowing(mask)
            mask[some] &= gap(ours[some], theirs[some]) > atol + rtol * size_of(ours[some])
        return mask

    return mask_of(differs, eager, other)


def _may_be_apart(first: Array, second: Array, distance: float) -> Array:
    """Rules out most elements without widening them. Half the distance leaves room for its own rounding."""
    if not first.dtype == second.dtype == "float32":
        return first != second
    with numpy.errstate(all="ignore"):
        return ~(abs(first - second) <= min(distance / 2, 1.0))


def scale_of(values: Flat, at_most: float = math.inf) -> float:
    """Returns the largest finite magnitude, or 1 if that is zero."""
    scale = 0.0
    for _, part in pieces(values):
        scale = max(scale, largest(finite(abs(part)) if part.dtype.kind == "f" else size_of(part)))
        if scale >= at_most:
            return at_most
    return scale or 1.0


def zero_sign_differs(eager: Array, other: Array) -> Array:
    if eager.dtype.kind != "f" or other.dtype.kind != "f":
        return numpy.zeros(eager.shape, bool)
    is_zero = eager == 0
    return (
        is_zero & (other == 0) & (numpy.signbit(eager) != numpy.signbit(other)) if is_zero.any() else is_zero
    )


def gap(first: Array, second: Array) -> Array:
    """Returns how far apart they are. It is infinite where only one is a NaN, or that infinity."""
    with numpy.errstate(all="ignore"):
        apart = abs(_wide(first) - _wide(second))
    if _is_integral(first) and _is_integral(second):
        # Two large integers can be one float.
        return numpy.where(first == second, 0, numpy.maximum(apart, 1))
    if _are_finite(apart):
        return apart
    is_same = (first == second) | (numpy.isnan(first) & numpy.isnan(second))
    return numpy.where(is_same, 0, numpy.where(numpy.isnan(apart), numpy.inf, apart))


def size_of(array: Array) -> Array:
    """Returns each element's magnitude, or zero where it has none."""
    return finite(abs(_wide(array)))


def finite(sizes: Array) -> Array:
    return sizes if _are_finite(sizes) else numpy.where(numpy.isfinite(sizes), sizes, 0)


def largest(sizes: Array) -> float:
    return float(sizes.max(initial=0))


def show_pair(first: Any, second: Any) -> tuple[str, str]:
    """Writes both numbers, with just enough digits to tell them apart."""
    first, second = first.item(), second.item()
    if isinstance(first, int) or isinstance(second, int):
        return str(first), str(second)
    for digits in range(5, 18):
        texts = f"{first:.{digits}g}", f"{second:.{digits}g}"
        if texts[0] != texts[1]:
            break
    return _with_point(texts[0]), _with_point(texts[1])


def _with_point(text: str) -> str:
    return f"{text}.0" if text.lstrip("-").isdigit() else text


def _are_finite(sizes: Array) -> bool:
    # One pass, since the largest is NaN if any is.
    return math.isfinite(largest(sizes))


def _is_integral(array: Array) -> bool:
    return array.dtype.kind not in "fc"


def widened(array: Array) -> Array:
    """Returns floats as `gap` and `size_of` need them, which spares each of those its own copy."""
    return array if _is_integral(array) else _wide(array)


def _wide(array: Array) -> Array:
    if array.dtype == "float64":
        return array
    with numpy.errstate(all="ignore"):
        return numpy.asarray(array, "complex128" if array.dtype.kind == "c" else "float64")
