"""Evaluates the operations on pointers: their arithmetic, loads, stores and atomics."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy

from . import elements
from .budget import Budget
from .elements import Array, narrowed, signed, unsigned, widened
from .memory import Memory, OnStray
from .ttir import Operation

_ATOMICS: dict[str, Callable[[Array, Array], Array]] = {
    "add": numpy.add,
    "and": numpy.bitwise_and,
    "exch": lambda old, new: new,
    "max": numpy.maximum,
    "min": numpy.minimum,
    "or": numpy.bitwise_or,
    "umax": lambda old, new: numpy.where(unsigned(old) > unsigned(new), old, new),
    "umin": lambda old, new: numpy.where(unsigned(old) < unsigned(new), old, new),
    "xor": numpy.bitwise_xor,
}
_ALL = numpy.array(True)


class Access:
    """One operation on pointers, in one launch. `programs` says how many programs are running it."""

    def __init__(self, operation: Operation, memory: Memory, budget: Budget, on_stray: OnStray) -> None:
        self._operation = operation
        self._memory = memory
        self._budget = budget
        self._on_stray = on_stray
        self._pointee = replace(operation.types[0], is_pointer=False)
        self._dtype = elements.dtype_of(self._pointee)

    def addptr(self, programs: int, pointers: Array, offsets: Array) -> Array:
        return pointers + signed(offsets).astype(numpy.int64) * self._dtype.itemsize

    def int_to_ptr(self, programs: int, addresses: Array) -> Array:
        return self._memory.require_known(addresses)

    def load(self, programs: int, pointers: Array, mask: Array = _ALL, other: Array = 0) -> Array:
        pointers, mask, other = numpy.broadcast_arrays(pointers, mask, other)
        if mask.all():
            return self._memory.load(pointers.ravel(), self._dtype, self._on_stray).reshape(pointers.shape)
        values = other.astype(self._dtype)
        values[mask] = self._memory.load(pointers[mask], self._dtype, self._on_stray)
        return values

    def store(self, programs: int, pointers: Array, values: Array, mask: Array = _ALL) -> None:
        pointers, values, mask = numpy.broadcast_arrays(pointers, values, mask)
        self._memory.store(pointers[mask], values[mask], self._on_stray)

    def atomic_rmw(self, programs: int, pointers: Array, values: Array, mask: Array = _ALL) -> Array:
        def add_floats(old: Array, new: Array) -> Array:
            return narrowed(widened(old, self._pointee) + widened(new, self._pointee), self._pointee)

        kind = self._operation.keyword
        return self._update(
            programs, pointers, mask, add_floats if kind == "fadd" else _ATOMICS[kind], values
        )

    def atomic_cas(self, programs: int, pointers: Array, expected: Array, values: Array) -> Array:
        def swap(old: Array, expected: Array, new: Array) -> Array:
            return numpy.where(unsigned(old) == unsigned(expected), new, old)

        return self._update(programs, pointers, _ALL, swap, expected, values)

    def _update(
        self, programs: int, pointers: Array, mask: Array, change: Callable[..., Array], *operands: Array
    ) -> Array:
        """Changes each address once for each lane that names it, and returns what each lane found there."""
        shape = (programs, *self._pointee.shape)
        mask = numpy.broadcast_to(mask, shape)
        pointers, *given = (numpy.broadcast_to(value, shape)[mask] for value in (pointers, *operands))
        found = numpy.zeros(len(pointers), self._dtype)
        for lanes, cells, positions in self._memory.locate(pointers, self._dtype, self._on_stray):
            numbers = numpy.arange(len(pointers))[lanes]
            turns = _turns(positions)
            self._budget.spend(len(turns))
            for turn in turns:
                old = found[numbers[turn]] = cells[positions[turn]]
                cells[positions[turn]] = change(old, *(value[numbers[turn]] for value in given))
                self._memory.changes += not numpy.array_equal(old, cells[positions[turn]])
        result = numpy.zeros(shape, self._dtype)
        result[mask] = found
        return result


def _turns(positions: Array) -> list[Array]:
    """Splits lanes into groups in which no position occurs twice. Those of one position keep their order."""
    order = numpy.argsort(positions, kind="stable")
    turn = numpy.arange(len(order)) - numpy.searchsorted(positions[order], positions[order])
    return numpy.split(order[numpy.argsort(turn, kind="stable")], numpy.cumsum(numpy.bincount(turn))[:-1])
