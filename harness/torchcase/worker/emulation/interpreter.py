"""Runs a kernel's TTIR for a batch of programs at once, which are the cells of its launch grid.

Every value is an array whose first axis runs over the programs. It has length 1 where they all agree.
"""

from __future__ import annotations

import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

import numpy

from . import arithmetic, blocks
from .accesses import Access
from .budget import ELEMENTS_PER_STEP, Budget
from .elements import Array, whole
from .errors import CannotEmulate, DeviceAssert, LaunchError
from .memory import Memory, Stray
from .ttir import Block, Module, Operation

Function = Callable[..., Any]
_ACCESSES = ("tt.addptr", "tt.atomic_cas", "tt.atomic_rmw", "tt.int_to_ptr", "tt.load", "tt.store")
_READING = ("tt.atomic_cas", "tt.atomic_rmw", "tt.call", "tt.load")
_LEAVING = ("scf.condition", "scf.yield", "tt.reduce.return", "tt.return", "tt.scan.return")
_JUMPS = ("cf.br", "cf.cond_br")
# These order the threads of a program, or are hints for the compiler.
_WITHOUT_EFFECT = ("gpu.barrier", "llvm.intr.assume", "ttg.barrier")
# A loop that has gone round this often with nothing changed is endless, or waits for another program.
_MAX_IDLE_ROUNDS = 100


class Interpreter:
    """One launch of one kernel."""

    def __init__(
        self,
        module: Module,
        grid: Sequence[int],
        memory: Memory,
        budget: Budget,
        on_stray: Callable[[Operation, Stray], None],
    ) -> None:
        self._module = module
        self._grid = grid
        self._memory = memory
        self._budget = budget
        self._on_stray = on_stray
        self._values: dict[str, Array] = {}
        self._functions: dict[int, Function] = {}
        # The batch's position on each axis of the grid.
        self._program_ids: Sequence[Array] = ()

    def run(self, programs: range, arguments: Sequence[Array]) -> None:
        """Runs these programs in lockstep. They are numbered along the grid's first axis first."""
        numbers = numpy.arange(programs.start, programs.stop)
        self._program_ids = [ids.astype(numpy.int32) for ids in numpy.unravel_index(numbers, self._grid, "F")]
        self._call_function(self._module.kernel, arguments)

    def _call_function(self, function: Operation, arguments: Sequence[Array]) -> list[Array]:
        callers, self._values = self._values, dict(zip(function.operands, arguments))
        results = self._run_region(function.regions[0])
        self._values = callers
        return results

    def _run_region(self, region: list[Block], arguments: Sequence[Array] = ()) -> list[Array]:
        """Runs blocks until one leaves the region, and returns the values that it hands out."""
        values, block = self._values, region[0]
        while True:
            values.update(zip(block.parameters, arguments))
            elements = 0
            for operation in block.operations:
                if operation.name in _LEAVING or operation.name in _JUMPS:
                    break
                function = self._functions.get(id(operation)) or self._prepared(operation)
                # A loop's own variables are among its operands, and have no value yet.
                result = function(*map(values.get, operation.operands))
                results = result if isinstance(result, (list, tuple)) else [result]
                values.update(zip(operation.results, results))
                elements += results[0].size if operation.results else 0
            self._budget.spend(len(block.operations) + elements // ELEMENTS_PER_STEP)
            last = block.operations[-1] if block.operations else None
            if last is None or last.name not in _JUMPS:
                return [values[name] for name in last.operands] if last and last.name in _LEAVING else []
            label, arguments = self._jump(last)
            block = next(other for other in region if other.label == label)

    def _jump(self, operation: Operation) -> tuple[str, list[Array]]:
        targets = re.findall(r"(\^\w+)(?:\(([^:]*))?", operation.text)
        is_taken = operation.name == "cf.br" or _scalar(self._values[operation.operands[0]])
        label, passed = targets[0 if is_taken else 1]
        return label, [self._values[name] for name in passed.replace(",", " ").split()]

    def _prepared(self, operation: Operation) -> Function:
        name = operation.name
        if name in _ACCESSES:
            access = Access(
                operation, self._memory, self._budget, functools.partial(self._on_stray, operation)
            )
            method = getattr(access, name.removeprefix("tt."))
            function: Function | None = lambda *values: method(len(self._program_ids[0]), *values)  # noqa: E731
        elif name in _CONTROL:
            function = functools.partial(_CONTROL[name], self, operation)
        else:
            function = arithmetic.function_for(operation) or blocks.function_for(operation)
        if function is None:
            raise CannotEmulate(f"the interpreter lacks the operation {name}")
        self._functions[id(operation)] = function
        return function

    def _program_id(self, operation: Operation) -> Array:
        return self._program_ids["xyz".index(operation.keyword)]

    def _program_count(self, operation: Operation) -> Array:
        return numpy.array([self._grid["xyz".index(operation.keyword)]], numpy.int32)

    def _call(self, operation: Operation, *arguments: Array) -> list[Array]:
        return self._call_function(self._module.functions[operation.keyword], arguments)

    def _assert(self, operation: Operation, condition: Array) -> None:
        if not condition.all():
            message = operation.text.partition('"')[2].rpartition('"')[0]
            raise DeviceAssert(f"device-side assert triggered: {message}")

    def _if(self, operation: Operation, condition: Array) -> list[Array]:
        if _scalar(condition):
            return self._run_region(operation.regions[0])
        return self._run_region(operation.regions[1]) if operation.regions[1:] else []

    def _for(
        self, operation: Operation, _: None, start: Array, stop: Array, step: Array, *more: Array
    ) -> Any:
        """Runs `scf.for %i = %start to %stop step %step iter_args(%variable = %first, ...)`."""
        counter, variables, carried = operation.operands[0], operation.operands[4::2], list(more[1::2])
        rounds, spent = range(_scalar(start), _scalar(stop), _scalar(step)), self._budget.spent
        for done, number in enumerate(rounds, 1):
            self._values[counter] = numpy.array([number], start.dtype)
            self._values.update(zip(variables, carried))
            carried = self._run_region(operation.regions[0])
            self._budget.expect((self._budget.spent - spent) / done * (len(rounds) - done))
        return carried

    def _while(self, operation: Operation, *operands: Array) -> list[Array]:
        """Runs `scf.while (%variable = %first, ...)`, whose first region ends in the condition."""
        carried, idle_rounds = list(operands[1::2]), 0
        while idle_rounds < _MAX_IDLE_ROUNDS:
            before, changes = carried, self._memory.changes
            self._values.update(zip(operation.operands[::2], carried))
            goes_on, *passed = self._run_region(operation.regions[0])
            if not _scalar(goes_on):
                return passed
            carried = self._run_region(operation.regions[1], passed)
            is_idle = changes == self._memory.changes and all(map(numpy.array_equal, before, carried))
            idle_rounds = idle_rounds + 1 if is_idle else 0
        is_last = all(ids[-1] == size - 1 for ids, size in zip(self._program_ids, self._grid))
        if is_last or not any(inner.name in _READING for inner in operation.walk()):
            raise LaunchError("a `while` loop in the kernel never ends")
        raise CannotEmulate("its programs wait for each other, and the interpreter runs one at a time")

    def _reduce_or_scan(self, operation: Operation, *operands: Array) -> list[Array]:
        def combine(*values: Array) -> list[Array]:
            # The region works on scalars. Each pair of them counts as a program.
            results = self._run_region(operation.regions[0], [value.ravel() for value in values])
            return [numpy.broadcast_to(one, values[0].size).reshape(values[0].shape) for one in results]

        values = list(numpy.broadcast_arrays(*map(whole, operands, operation.types)))
        axis = 1 + int(operation.attribute("axis"))
        if operation.name == "tt.reduce":
            return blocks.reduce(values, axis, combine)
        return blocks.scan(values, axis, combine, is_reverse=operation.attribute("reverse") == "true")


def _scalar(value: Array) -> Any:
    if len(value) > 1 and (value != value[0]).any():
        raise CannotEmulate("the interpreter lacks branches in the function of a reduction or a scan")
    return value[0].item()


_CONTROL: dict[str, Function] = {
    **dict.fromkeys((*_WITHOUT_EFFECT, "tt.print"), lambda *ignored: None),
    **dict.fromkeys(("tt.reduce", "tt.scan"), Interpreter._reduce_or_scan),
    "scf.for": Interpreter._for,
    "scf.if": Interpreter._if,
    "scf.while": Interpreter._while,
    "tt.assert": Interpreter._assert,
    "tt.call": Interpreter._call,
    "tt.get_num_programs": Interpreter._program_count,
    "tt.get_program_id": Interpreter._program_id,
}
