"""Supplies the functions of libdevice, NVIDIA's math library, of MLIR's `math` dialect, and of inline PTX.

They are torch's CPU functions wherever it has one. On a GPU, eager and a kernel call the same libdevice
function, so here too the two sides share its rounding and its corner cases.
"""

from __future__ import annotations

import re
from collections.abc import Callable

import numpy
import torch

from .elements import Array, as_tensor
from .errors import CannotEmulate

Function = Callable[..., Array]


def _from_torch(function: Callable[..., torch.Tensor]) -> Function:
    return lambda *values: function(*map(as_tensor, values)).numpy()


def fused_multiply_add(left: Array, right: Array, addend: Array) -> Array:
    wide = numpy.float64 if left.dtype == numpy.float32 else numpy.longdouble
    return left.astype(wide) * right + addend


def _binary_exponent(value: Array) -> Array:
    limits, exponent = numpy.iinfo(numpy.int32), numpy.frexp(value)[1] - 1
    is_number = numpy.isfinite(value) & (value != 0)
    return numpy.where(is_number, exponent, numpy.where(numpy.isinf(value), limits.max, limits.min))


def _round_half_away(value: Array) -> Array:
    whole = numpy.trunc(value)
    return whole + numpy.copysign(abs(value - whole) >= 0.5, value)


_SAME_NAME_IN_TORCH = (
    "acos acosh asin asinh atan atan2 atanh ceil copysign cos cosh erf erfc erfinv exp exp2 expm1 floor "
    "hypot isfinite isinf isnan lgamma log log10 log1p log2 nextafter pow rsqrt signbit sin sinh sqrt tan "
    "tanh trunc"
)
_FUNCTIONS: dict[str, Function] = {
    **{name: _from_torch(getattr(torch, name)) for name in _SAME_NAME_IN_TORCH.split()},
    **{name: _from_torch(getattr(torch.special, f"bessel_{name}")) for name in ("j0", "j1", "y0", "y1")},
    **dict.fromkeys(("nearbyint", "rint", "llrint"), numpy.rint),
    **dict.fromkeys(("round", "llround"), _round_half_away),
    **dict.fromkeys(("ldexp", "scalbn"), numpy.ldexp),
    **dict.fromkeys(("abs", "llabs", "fabs"), numpy.abs),
    **dict.fromkeys(("div", "divide"), numpy.divide),
    "add": numpy.add,
    "cbrt": numpy.cbrt,
    "cyl_bessel_i0": _from_torch(torch.special.i0),
    "cyl_bessel_i1": _from_torch(torch.special.i1),
    "erfcx": _from_torch(torch.special.erfcx),
    "exp10": lambda value: numpy.power(10, value.astype(numpy.float64)),
    "finite": numpy.isfinite,
    "fma": fused_multiply_add,
    "fmod": numpy.fmod,
    "ilogb": _binary_exponent,
    "mul": numpy.multiply,
    "normcdf": _from_torch(torch.special.ndtr),
    "normcdfinv": _from_torch(torch.special.ndtri),
    "powi": numpy.power,
    "rcp": numpy.reciprocal,
    "sub": numpy.subtract,
}
# One instruction on float32, such as `fma.rn.f32 $0, $1, $2, $3;`. An approximate one is computed exactly.
_INSTRUCTION = re.compile(r"\s*([a-z2]+)(?:\.(?:rn|approx|full|ftz))*\.f32 \$0, \$1(, \$2(, \$3)?)?;\s*")
_PTX_NAMES = {"ex2": "exp2", "lg2": "log2", "mad": "fma"}


def function_named(symbol: str) -> Function:
    """Finds a function by a name such as `__nv_sinf`, `__nv_dmul_rn` or `math.exp`.

    A letter at either end only tells float32 from float64. `_rn` rounds to nearest, as NumPy does.
    """
    name = re.sub(r"^(math\.|__nv_(fast_f(?=div)|fast_)?)|_rn$", "", symbol)
    stems = (name, re.sub(r"[fd]$", "", name), re.sub(r"^[fd]", "", name) if symbol.endswith("_rn") else "")
    for stem in stems:
        if stem in _FUNCTIONS:
            return _FUNCTIONS[stem]
    raise CannotEmulate(f"the interpreter lacks the function {symbol}")


def function_of_ptx(assembly: str) -> Function:
    found = _INSTRUCTION.fullmatch(assembly)
    # PTX's `copysign` takes its operands the other way round.
    name = _PTX_NAMES.get(found[1], found[1]) if found and found[1] != "copysign" else ""
    if name not in _FUNCTIONS:
        raise CannotEmulate(f"the interpreter lacks the inline assembly `{assembly.strip()[:60]}`")
    return _FUNCTIONS[name]
