"""When two arrays differ, and when a float64 run shows that the difference is only rounding."""

from collections.abc import Sequence
from typing import Any

import numpy

from torchcase.case.declaration import Tolerance

Array = Any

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
# The relative error that is rounding even where eager happens to be exact, as in a long sum.
_FLOORS = {"float16": 2e-3, "complex32": 2e-3, "bfloat16": 1.6e-2, "float32": 1e-4, "complex64": 1e-4}
_FLOOR_OF_FLOAT64 = 1e-7
# How many times eager's own error the other side may have. Fused half-precision code rounds less often than
# eager; in float32, healthy networks reach 4.6 times.
_HALF_ERROR_RATIO = 4
_FLOAT32_ERROR_RATIO = 8
# How many of the smallest elements share their largest error.
_POOL = 16
# Eager this many floors away from float64 means that the float64 run computed something else.
_FLOAT32_DISTRUST = 50
_HALF_DISTRUST = 12.5


def is_inexact(dtype: str) -> bool:
    return dtype in TOLERANCES


def outside_tolerance(
    eager: Array, other: Array, dtype: str, declared: Tolerance, scaled: bool = True
) -> Array:
    """A mask of the elements that differ. NaN equals NaN; the sign of a zero is `zero_sign_differs`."""
    if eager.dtype.kind not in "fc" and other.dtype.kind not in "fc":
        return eager != other
    eager, other = _wide(eager), _wide(other)
    rtol, atol = TOLERANCES.get(dtype, (0.0, 0.0))
    if scaled:
        # A fixed atol would accept anything at all for a tensor whose values are all tiny.
        atol *= min(1.0, _largest(eager) or 1.0)
    rtol = rtol if declared.rtol is None else declared.rtol
    atol = atol if declared.atol is None else declared.atol
    with numpy.errstate(all="ignore"):
        close = (abs(other - eager) <= atol + rtol * abs(eager)) & numpy.isfinite(eager)
    return ~(close | (eager == other) | (numpy.isnan(eager) & numpy.isnan(other)))


def zero_sign_differs(eager: Array, other: Array) -> Array:
    if eager.dtype.kind != "f":
        return numpy.zeros(eager.shape, bool)
    return (eager == 0) & (other == 0) & (numpy.signbit(eager) != numpy.signbit(other))


def not_finite(eager: Array, other: Array) -> Array:
    return ~(numpy.isfinite(eager) & numpy.isfinite(other))


def is_dirty_memory(array: Array) -> Array:
    """The second eager run fills fresh memory with 0x7f bytes, which as a float is huge or NaN."""
    with numpy.errstate(all="ignore"):
        return ~(abs(_wide(array)) < 1e38)


def within_rounding(eager: Array, other: Array, exact: Array, dtype: str, narrowed: Sequence[str]) -> Array:
    """A mask of the elements at which `other` is no worse than eager, judged by the float64 run `exact`.

    An element may be off from `exact` by the sum of three allowances: a few times eager's own error at that
    magnitude, a `floor` relative to the element, and torch.testing's `atol`. NaN and infinity are never
    excused. `narrowed` names the dtypes for which the float64 run stood in.
    """
    eager, other, exact = _wide(eager), _wide(other), _wide(exact)
    usable = ~not_finite(eager, other) & numpy.isfinite(exact)
    if not usable.any():
        return usable
    eager, other, exact = (numpy.where(usable, array, 0) for array in (eager, other, exact))
    eager_error, error, size = abs(eager - exact), abs(other - exact), abs(exact)
    scale, worst = size.max(), eager_error.max()

    rtol, atol = TOLERANCES[dtype]
    floor = _FLOORS.get(dtype, _FLOOR_OF_FLOAT64)
    coarsest = max([floor, *(_FLOORS.get(name, 0.0) for name in narrowed)])
    if worst > min(rtol, floor / 100) * scale:
        # Eager's own error shows that this value passed through a coarser dtype.
        floor = max(floor, min(coarsest / 2, 100 * worst / scale if scale else floor))
    # The true value is next to zero, so all that eager has here is rounding error.
    is_noise = scale <= 1e-3 * abs(eager).max()
    distrust = _HALF_DISTRUST if coarsest > _FLOORS["float32"] else _FLOAT32_DISTRUST
    if worst > distrust * coarsest * max(scale, 1.0) and not is_noise:
        # Eager's error is then no yardstick: `other` must be far closer to `exact`, or close to eager.
        return usable & ((error <= eager_error / 10) | (abs(other - eager) <= atol + floor * abs(eager)))
    if not is_noise and worst <= floor * scale:
        # A fixed atol would accept anything at all where all values are tiny and eager gets them right.
        atol *= min(1.0, scale)
    if coarsest <= _FLOORS["float32"]:
        typical = _FLOAT32_ERROR_RATIO * _typical_float32_error(eager_error, size)
    else:
        typical = _HALF_ERROR_RATIO * _typical_error(eager_error, size)[1]
    allowed = typical + floor * size + atol
    return usable & (error <= allowed)


def worst_element(eager: Array, other: Array, wrong: Array) -> tuple[int, ...]:
    with numpy.errstate(all="ignore"):
        gap = numpy.nan_to_num(abs(_wide(other) - _wide(eager)), nan=numpy.inf, posinf=numpy.inf)
    index = numpy.unravel_index(numpy.argmax(numpy.where(wrong, gap, -1)), eager.shape)
    return tuple(int(position) for position in index)


def both_are_far(eager: Any, other: Any, exact: Any) -> bool:
    """Whether each side is further from the float64 run than from the other side."""
    eager, other, exact = _wide(eager), _wide(other), _wide(exact)
    with numpy.errstate(all="ignore"):
        return bool(min(abs(eager - exact), abs(other - exact)) > abs(other - eager))


def relative_gap(eager: Array, other: Array) -> float:
    """The largest difference, as a share of the largest value."""
    differing = outside_tolerance(eager, other, "", Tolerance())
    if (differing & not_finite(eager, other)).any():
        return float("inf")
    with numpy.errstate(all="ignore"):
        return _largest(_wide(other) - _wide(eager)) / (_largest(_wide(eager)) or 1.0)


def show_pair(first: Any, second: Any) -> tuple[str, str]:
    """Both numbers, with just enough digits to tell them apart."""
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


def _typical_error(error: Array, size: Array) -> tuple[Array, Array]:
    """Eager's error at each element's magnitude, since its error at one element may be zero by luck.

    Errors of much larger elements do not count, or they would hide a wrong small one. The smallest elements
    are often sums that cancelled, and have few neighbours: the second result pools them.
    """
    order = numpy.argsort(size, axis=None)
    sizes, running = size.ravel()[order], numpy.maximum.accumulate(error.ravel()[order])
    nearby = running[numpy.searchsorted(sizes, 4 * size.ravel(), side="right") - 1].reshape(size.shape)
    zeros = int(numpy.searchsorted(sizes, 0, side="right"))
    pool = min(_POOL, (size.size - zeros + 1) // 2)
    return nearby, numpy.maximum(nearby, running[zeros + pool - 1])


def _typical_float32_error(error: Array, size: Array) -> Array:
    nearby, pooled = _typical_error(error, size)
    if size.size <= 2 * _POOL:
        # Among few elements, a correctly rounded one is no lucky survivor of cancellation.
        return numpy.where((error <= 2**-22 * size) & (size > 0), nearby, pooled)
    if size.any() and numpy.median(error[size > 0] / size[size > 0]) > 1e-6:
        # Rounding was amplified, as by batch norm over few samples, and no longer follows the magnitude.
        return numpy.full(size.shape, error.max())
    return pooled


def _largest(array: Array) -> float:
    return float(abs(array[numpy.isfinite(array)]).max(initial=0))


def _wide(array: Array) -> Array:
    with numpy.errstate(all="ignore"):
        return numpy.asarray(array, "complex128" if array.dtype.kind == "c" else "float64")
