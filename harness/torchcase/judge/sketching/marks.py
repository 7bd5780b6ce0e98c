"""Does the sketch's arithmetic on one array, a piece at a time so that a large one takes little memory."""

import hashlib
import math
import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy

# A prime, so that the weights do not repeat with a tensor's rows.
_PIECE = 16_381
# Stored sketches depend on these weights, so they come from a hash and not from NumPy's generators. None is
# near zero, where it would hide an element.
_UNIFORM = numpy.frombuffer(hashlib.shake_128(b"torchcase").digest(4 * _PIECE), "<i2").reshape(2, -1) / 2**15
_WEIGHTS = _UNIFORM + numpy.copysign(0.5, _UNIFORM)
# JSON has no infinity, so nothing that is made of the sums may overflow.
_LARGEST = 1e300
_GOLDEN_RATIO = (1 + math.sqrt(5)) / 2


@dataclass(frozen=True)
class Moments:
    """The sums over an array's ordinary elements, and the counts of the others."""

    size: int = 0
    rms: float = 0.0
    mean: float = 0.0
    # Under the two sets of weights, divided by the root of `size`.
    weighted: tuple[float, float] = (0.0, 0.0)
    nan: int = 0
    # With those of a mask, which stand for minus infinity.
    inf: int = 0
    # A digest of where those lie.
    special: int = 0


@numpy.errstate(all="ignore")
def moments(array: Any) -> Moments:
    flat = _as_real(array)
    if not flat.size:
        return Moments()
    mask = _mask_value(flat)
    norm, total, weighted, counts = 0.0, 0.0, numpy.zeros(2), numpy.zeros(3, int)
    positions = 0
    for number, piece in enumerate(_pieces(flat)):
        if mask or not numpy.isfinite(piece.sum()):
            special = numpy.isnan(piece), piece == math.inf, piece <= (mask or -math.inf)
            counts += [numpy.count_nonzero(one) for one in special]
            if (is_special := special[0] | special[1] | special[2]).any():
                positions = zlib.crc32(numpy.packbits(special).tobytes(), positions + number)
                piece[is_special] = 0
        norm = math.hypot(norm, _norm(piece))
        total += piece.sum()
        # Each piece has a factor of its own, so that swapping two shows.
        factor = (-1) ** number * (0.75 + number * _GOLDEN_RATIO % 0.5)
        weighted += factor * numpy.einsum("ij,j->i", _WEIGHTS[:, : piece.size], piece)
    root = math.sqrt(flat.size)
    rms, mean, first, second = map(_bounded, (norm / root, total / flat.size, *(weighted / root)))
    nan, above, below = counts.tolist()
    return Moments(flat.size, rms, mean, (first, second), nan, above + below, positions)


@numpy.errstate(all="ignore")
def rms_of_difference(array: Any, other: Any) -> float:
    """Takes two arrays of one shape. It is infinite if they have NaNs or infinities in different places."""
    norm, mask = 0.0, _mask_value(_as_real(array)) if array.size else 0.0
    for ours, theirs in zip(_pieces(_as_real(array)), _pieces(_as_real(other)), strict=True):
        difference = ours - theirs
        if not math.isfinite(difference.sum()):
            difference[(ours == theirs) | (numpy.isnan(ours) & numpy.isnan(theirs))] = 0
        if mask:
            difference[(ours <= mask) & (theirs <= mask)] = 0
        norm = math.hypot(norm, _norm(difference))
    return norm / math.sqrt(array.size or 1) if math.isfinite(norm) else math.inf


def _bounded(number: float) -> float:
    return 0.0 if math.isnan(number) else max(-_LARGEST, min(_LARGEST, float(number)))


def _as_real(array: Any) -> Any:
    flat = numpy.asarray(array).reshape(-1)
    return flat.view(flat.real.dtype) if flat.dtype.kind == "c" else flat


def _pieces(flat: Any) -> Iterator[Any]:
    return (flat[start : start + _PIECE].astype("float64") for start in range(0, flat.size, _PIECE))


def _norm(piece: Any) -> float:
    squares = float(numpy.einsum("i,i->", piece, piece))
    return math.sqrt(squares) if math.isfinite(squares) else float(numpy.hypot.reduce(piece))


def _mask_value(flat: Any) -> float:
    """Returns the constant with which masked elements are filled, such as -1e9, or 0 if there is none.

    Beside it, no change to the other elements would show.
    """
    least = float(numpy.fmin.reduce(flat)) if flat.dtype.kind == "f" else 0.0
    if not -math.inf < least < -9_000:
        return 0.0
    exponent = math.log10(-least)
    is_power_of_ten = abs(exponent - round(exponent)) < 0.002
    is_near_a_limit = exponent > 30 or least == numpy.finfo("float16").min
    return 0.99 * least if is_power_of_ten or is_near_a_limit else 0.0
