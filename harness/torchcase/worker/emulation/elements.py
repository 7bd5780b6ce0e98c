"""Holds Triton's element types in NumPy arrays, and converts between them.

Integers are held as signed ones, since in TTIR the operation has the sign and the type has none. A float
that NumPy lacks, such as bfloat16, is held as its bits, and widened for arithmetic.
"""

from __future__ import annotations

from typing import Any

import numpy
import torch

from .errors import CannotEmulate
from .ttir import Type

Array = Any

_NATIVE = {
    **{f"i{bits}": numpy.dtype(f"int{bits}") for bits in (8, 16, 32, 64)},
    **{f"f{bits}": numpy.dtype(f"float{bits}") for bits in (16, 32, 64)},
    "i1": numpy.dtype(bool),
}
_AS_BITS = {
    "bf16": (torch.bfloat16, torch.int16),
    "f8E4M3FN": (torch.float8_e4m3fn, torch.int8),
    "f8E5M2": (torch.float8_e5m2, torch.int8),
}


def dtype_of(kind: Type) -> numpy.dtype[Any]:
    if kind.is_pointer:
        return _NATIVE["i64"]
    if kind.element in _AS_BITS:
        return _NATIVE[f"i{8 * _AS_BITS[kind.element][1].itemsize}"]
    if kind.element not in _NATIVE:
        raise CannotEmulate(f"the interpreter lacks the type {kind.element}")
    return _NATIVE[kind.element]


def is_float(kind: Type) -> bool:
    return not kind.is_pointer and kind.element.startswith(("f", "bf"))


def whole(value: Array, kind: Type) -> Array:
    """Expands a value to its type's shape. Until an operation needs that, a broadcast axis has length 1."""
    return numpy.broadcast_to(value, (len(value), *kind.shape))


def as_tensor(value: Array) -> torch.Tensor:
    return torch.from_numpy(numpy.array(value))


def widened(value: Array, kind: Type) -> Array:
    """Returns a float as float32 or float64."""
    if kind.element in _AS_BITS:
        return as_tensor(value).view(_AS_BITS[kind.element][0]).float().numpy()
    return value.astype(numpy.float32) if kind.element == "f16" else value


def narrowed(value: Array, kind: Type) -> Array:
    """Rounds a float to this type, to nearest even. The GPU's conversion to 8 bits saturates."""
    if kind.element not in _AS_BITS:
        return value.astype(dtype_of(kind), copy=False)
    dtype, bits = _AS_BITS[kind.element]
    if bits == torch.int8:
        value = numpy.clip(value, torch.finfo(dtype).min, torch.finfo(dtype).max)
    return as_tensor(value).to(dtype).view(bits).numpy()


def signed(value: Array) -> Array:
    """Reads an integer as signed. A true bit is then -1."""
    return -value.astype(numpy.int8) if value.dtype == bool else value


def unsigned(value: Array) -> Array:
    return value.view(f"u{value.itemsize}")


def wrapped(value: Array, kind: Type) -> Array:
    """Keeps those bits of an integer that this type has."""
    return (value & 1).astype(bool) if kind.element == "i1" else value.astype(dtype_of(kind), copy=False)


def to_integer(value: Array, kind: Type, is_signed: bool) -> Array:
    """Truncates a float to an integer.

    Out of range, a GPU saturates and a CPU does not, in eager as in a kernel. The reference runs on the CPU,
    so this converts as the CPU does. Only for uint8 does eager wrap on both, so there the GPU's way counts.
    """
    if not is_signed and kind.element == "i8":
        return wrapped(numpy.clip(numpy.nan_to_num(value), 0, 2**16 - 1).astype(numpy.int32), kind)
    dtype = getattr(torch, f"{'' if is_signed else 'u'}int{8 * dtype_of(kind).itemsize}")
    return wrapped(as_tensor(value).to(dtype).numpy(), kind)


def constant(text: str, kind: Type) -> Array:
    """Reads one element. MLIR writes a float in hexadecimal, as its bits, if no short decimal is exact."""
    if text in ("true", "false"):
        return numpy.array([text == "true"])
    if not is_float(kind):
        return wrapped(numpy.array([int(text, 0) % 2**64], numpy.uint64), kind)
    if text.startswith("0x"):
        return numpy.array([int(text, 16)], f"u{dtype_of(kind).itemsize}").view(dtype_of(kind))
    return narrowed(numpy.array([float(text)]), kind)
