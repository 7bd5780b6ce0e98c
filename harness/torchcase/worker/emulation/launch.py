"""Launches a compiled kernel: binds its arguments, and has the interpreter run its grid in batches."""

from __future__ import annotations

import functools
import linecache
import math
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy

from ..protocol.emulation import StrayAccess
from . import elements, ttir
from .budget import Budget
from .elements import Array
from .errors import CannotEmulate, LaunchError
from .interpreter import Interpreter
from .memory import Memory, Stray

Report = Callable[[StrayAccess], None]
_MAX_GRID = (2**31 - 1, 65535, 65535)
# A GPU may run the programs in any order. The first ones run one after another, so that a kernel which
# overwrites what another program has yet to read goes wrong. The others run in lockstep, which is faster.
_ONE_BY_ONE = 16
_BATCH_ELEMENTS = 2**16
_VARYING = ("tt.atomic_cas", "tt.atomic_rmw", "tt.get_program_id", "tt.load")


class Kernel:
    """A kernel that Triton has compiled for one signature."""

    def __init__(self, name: str, code: str, signature: dict[str, Any]) -> None:
        self._name = name
        self._signature = signature
        self._code = code

    @functools.cached_property
    def _module(self) -> ttir.Module:
        return ttir.parse(self._code)

    @functools.cached_property
    def _batch(self) -> int:
        """How many programs run in lockstep."""
        operations = list(self._module.kernel.walk())
        block = max((math.prod(kind.shape) for one in operations for kind in one.types), default=1)
        return max(1, _BATCH_ELEMENTS // block) if _takes_one_path(operations) else 1

    def launch(self, grid: Sequence[int], arguments: Sequence[Any], budget: Budget, report: Report) -> None:
        if any(size > limit for size, limit in zip(grid, _MAX_GRID)):
            raise LaunchError(f"a GPU cannot launch {self._name}: its grid is too large, at {tuple(grid)}")
        memory = Memory()
        values = self._bound(arguments, memory)
        note_stray = functools.partial(self._report_stray, report)
        interpreter = Interpreter(self._module, grid, memory, budget, note_stray)
        done, total = 0, math.prod(grid) if min(grid) > 0 else 0
        with numpy.errstate(all="ignore"):
            while done < total:
                size, spent = self._batch if done >= _ONE_BY_ONE else 1, budget.spent
                programs = range(done, min(total, done + size))
                interpreter.run(programs, values)
                done = programs.stop
                if size == self._batch:
                    budget.expect((budget.spent - spent) * (total - done) / size)

    def _bound(self, arguments: Sequence[Any], memory: Memory) -> list[Array]:
        given = [
            (name, value)
            for (name, kind), argument in zip(self._signature.items(), arguments)
            for value in _run_time_values(kind, argument)
        ]
        kinds = self._module.kernel.types
        if any(kind.element.startswith("!") for kind in kinds) or len(given) != len(kinds):
            raise CannotEmulate("the interpreter lacks tensor descriptors")
        return [_argument(name, value, kind, memory) for (name, value), kind in zip(given, kinds)]

    def _report_stray(self, report: Report, operation: ttir.Operation, stray: Stray) -> None:
        action = "load" if operation.name == "tt.load" else "store"
        statement = linecache.getline(*self._module.source_of(operation)).strip()
        report(StrayAccess(self._name, action, stray.argument, stray.position, stray.size, statement))


def _run_time_values(kind: Any, argument: Any) -> Iterator[Any]:
    """Yields an argument, or the items of a tuple, unless Triton has compiled it in as a constant."""
    if isinstance(kind, tuple):
        for item in zip(kind, argument):
            yield from _run_time_values(*item)
    elif kind != "constexpr":
        yield argument


def _argument(name: str, value: Any, kind: ttir.Type, memory: Memory) -> Array:
    if kind.is_pointer:
        if not hasattr(value, "data_ptr"):
            return memory.require_known(numpy.array([value or 0], numpy.int64))
        # `triton.reinterpret` wraps a tensor.
        tensor = getattr(value, "base", value)
        if not tensor.is_cpu:
            raise LaunchError(f"the pointer argument {name} cannot be accessed from Triton")
        return numpy.array([memory.pointer_to(tensor, name)], numpy.int64)
    if elements.is_float(kind):
        return elements.narrowed(numpy.array([float(value)]), kind)
    if not hasattr(value, "__index__"):
        raise LaunchError(f"the integer argument {name} was given a {type(value).__name__}")
    # Triton's launcher cuts off an integer that does not fit.
    return elements.constant(str(int(value)), kind)


def _takes_one_path(operations: Sequence[ttir.Operation]) -> bool:
    """Says whether all programs take the same branches and loop equally often, and so can run in lockstep."""
    varying: set[str] = set()
    for operation in operations:
        if operation.name in ("cf.cond_br", "scf.while", "tt.call"):
            return False
        if operation.name in ("scf.for", "scf.if") and varying.intersection(operation.operands[:4]):
            return False
        if operation.name == "scf.for":
            varying.update(operation.operands[4::2])
        if operation.name in _VARYING or operation.regions or varying.intersection(operation.operands):
            varying.update(operation.results)
    return True
