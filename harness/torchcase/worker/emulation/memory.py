"""Lets a kernel load from and store to its tensors, and notices each access outside them.

A kernel never sees a real address. Each pointer argument gets a vast range of its own, so an address says
which tensor it started from, however far it has strayed. A stray access is reported and not carried out.
"""

from __future__ import annotations

import ctypes
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy

from .elements import Array
from .errors import CannotEmulate

_RANGE_BITS = 52


@dataclass(frozen=True)
class Stray:
    """An access outside a tensor's storage. Positions count elements from the storage's start."""

    argument: str
    position: int
    size: int


@dataclass(frozen=True)
class _Storage:
    """The memory behind one pointer argument."""

    argument: str
    bytes: Array


OnStray = Callable[[Stray], None]


class Memory:
    """The tensors of one launch of a kernel."""

    def __init__(self) -> None:
        # How often a store or an atomic may have changed something.
        self.changes = 0
        self._storages: dict[int, _Storage] = {}

    def pointer_to(self, tensor: Any, argument: str) -> int:
        storage = tensor.untyped_storage()
        raw = (ctypes.c_ubyte * storage.nbytes()).from_address(storage.data_ptr())
        number = len(self._storages) + 1
        self._storages[number] = _Storage(argument, numpy.frombuffer(raw, numpy.uint8))
        return int((number << _RANGE_BITS) + tensor.storage_offset() * tensor.element_size())

    def require_known(self, addresses: Array) -> Array:
        """Refuses integers that were not made from one of the kernel's own pointers."""
        if not numpy.isin(_range_of(addresses[addresses != 0]), list(self._storages)).all():
            raise CannotEmulate("the interpreter cannot follow an address that is read from a tensor")
        return addresses

    def load(self, addresses: Array, dtype: Any, on_stray: OnStray) -> Array:
        values = numpy.zeros(len(addresses), dtype)
        for lanes, cells, positions in self.locate(addresses, dtype, on_stray):
            values[lanes] = cells[positions]
        return values

    def store(self, addresses: Array, values: Array, on_stray: OnStray) -> None:
        self.changes += 1
        for lanes, cells, positions in self.locate(addresses, values.dtype, on_stray):
            cells[positions] = values[lanes]

    def locate(self, addresses: Array, dtype: Any, on_stray: OnStray) -> Iterator[tuple[Any, Array, Array]]:
        """Yields, for each tensor: which of the addresses lie in it, its elements, and their positions."""
        if not len(addresses):
            return
        lowest, highest = int(addresses.min()), int(addresses.max())
        is_one_tensor = _range_of(lowest) == _range_of(highest)
        for number in [_range_of(lowest)] if is_one_tensor else numpy.unique(_range_of(addresses)).tolist():
            lanes = slice(None) if is_one_tensor else numpy.flatnonzero(_range_of(addresses) == number)
            storage = self._storages.get(number, _Storage("any tensor", numpy.empty(0, numpy.uint8)))
            size = len(storage.bytes) // dtype.itemsize
            positions = (addresses[lanes] - (number << _RANGE_BITS)) >> (dtype.itemsize.bit_length() - 1)
            is_inside = positions.view(numpy.uint64) < size
            if not is_inside.all():
                on_stray(Stray(storage.argument, int(positions[~is_inside][0]), size))
                lanes, positions = numpy.arange(len(addresses))[lanes][is_inside], positions[is_inside]
            yield lanes, storage.bytes[: size * dtype.itemsize].view(dtype), positions


def _range_of(addresses: Any) -> Any:
    return (addresses + (1 << (_RANGE_BITS - 1))) >> _RANGE_BITS
