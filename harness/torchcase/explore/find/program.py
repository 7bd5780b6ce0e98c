"""The records of what `find` runs: a starting point, and a program that is made from it."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum
from typing import Any, Self

from torchcase.worker.protocol.samples import MAX_ELEMENTS, OPERAND, Sample, SampleOperand

Number = int | float | complex


@dataclass(frozen=True)
class Operand:
    """A tensor among a call's arguments, or with no shape a Python number."""

    dtype: str
    shape: tuple[int, ...] | None
    # They are repeated until they fill the shape.
    elements: tuple[Number, ...]
    requires_grad: bool = False
    # An expression that gives `{tensor}` other strides. It may name its `{shape}`.
    layout: str = "{tensor}"

    @classmethod
    def of(cls, sample: SampleOperand) -> Self:
        number = number_type(sample.dtype)
        return cls(sample.dtype, sample.shape, tuple(map(number, sample.elements)), sample.requires_grad)

    @property
    def is_float(self) -> bool:
        return number_type(self.dtype) is float

    @property
    def size(self) -> int:
        return math.prod(self.shape or ())

    def filled(self, count: int) -> tuple[Number, ...]:
        elements = self.elements or (number_type(self.dtype)(1),)
        return tuple(elements[index % len(elements)] for index in range(count))

    def resized(self, shape: tuple[int, ...] | None) -> Self:
        return replace(self, shape=shape, elements=self.filled(min(math.prod(shape or ()), MAX_ELEMENTS)))


@dataclass(frozen=True)
class Inputs:
    """The operands of one call."""

    operands: tuple[Operand, ...]
    # Statements that make some of them share memory. `{0}` is the first one's variable.
    sharing: tuple[str, ...] = ()

    @property
    def tensors(self) -> dict[int, Operand]:
        return {place: one for place, one in enumerate(self.operands) if one.shape is not None}


@dataclass(frozen=True)
class Start:
    """A callee with the arguments of one call that works."""

    # What the user knows it as, such as `cases/a.py` or `nn.functional.elu`. Several may share a name.
    name: str
    # The start of the names of the files that are written for it.
    stem: str
    sample: Sample
    modes: tuple[str, ...]
    # Source that defines what the sample's expressions name, and the names that it uses.
    setup: str = "import torch"
    names: frozenset[str] = frozenset()
    # For the header.
    keys: Mapping[str, Any] = field(default_factory=dict)
    dependencies: tuple[str, ...] = ()
    # The original's folder, from the project's root, and the modules that it can import from there alone.
    folder: str = ""
    neighbours: frozenset[str] = frozenset()
    # It is more than a few lines, or calls a library.
    is_long: bool = False

    @property
    def is_torchs(self) -> bool:
        return bool(self.sample.name)

    @property
    def is_operator(self) -> bool:
        """Says whether `find` writes the function around it, and so can add to that."""
        return self.is_torchs and not self.sample.is_module

    @property
    def keyword_places(self) -> set[int]:
        """Returns the operands that are passed in `kwargs`, which all calls of a case share."""
        text = "" if self.is_operator else " ".join(self.sample.keywords.values())
        return {place for place in range(len(self.sample.operands)) if OPERAND.format(place) in text}

    def subject(self, mode: str) -> str:
        """Returns what the summary calls its search in one mode."""
        return ("torch's samples" if self.is_torchs else self.name) + f" in {mode}"

    def program(self) -> "Program":
        inputs = Inputs(tuple(map(Operand.of, self.sample.operands)))
        return Program(self, inputs, grad=self.keys.get("grad", True))


@dataclass(frozen=True)
class Program:
    """All that it takes to write a case."""

    start: Start
    inputs: Inputs
    # The calls before that one.
    earlier: tuple[Inputs, ...] = ()
    grad: bool = True
    # The context manager in which the calls are made.
    context: str = ""
    # For a module: what is appended to it, such as `.eval()`.
    conversion: str = ""
    # For an operator: expressions around each `{tensor}` of the first one's shape, and the statements that
    # follow it. Those name its first operand `x` and its result `y`.
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    in_place: bool = False

    def with_operands(self, changed: Mapping[int, Operand]) -> Self:
        operands = tuple(changed.get(place, one) for place, one in enumerate(self.inputs.operands))
        return replace(self, inputs=replace(self.inputs, operands=operands))


class Kind(StrEnum):
    """What a change varies, in the summary's words."""

    NUMBER = "number"
    # One that a narrow dtype cannot hold.
    EXTREME_NUMBER = "extreme number"
    SCALAR = "scalar"
    SIZE = "size"
    DTYPE = "dtype"
    MIXED_DTYPE = "mixed dtype"
    LAYOUT = "layout"
    SHARING = "sharing"
    VIEW_BEFORE = "view before"
    NEIGHBOUR_BEFORE = "neighbour before"
    NEIGHBOUR_AFTER = "neighbour after"
    WRITE_AFTER = "write after"
    IN_PLACE = "in place"
    # Between two calls: what guards alone are to notice, and what makes a size or a number a symbol.
    GUARDED = "a later call"
    DYNAMIC = "dynamic"
    GRADIENTS = "gradients"
    NO_GRAD = "no_grad"
    INFERENCE = "inference mode"
    AUTOCAST = "autocast"
    TRAINING = "training"

    @property
    def is_dtype(self) -> bool:
        return self in (Kind.DTYPE, Kind.MIXED_DTYPE)


@dataclass(frozen=True)
class Change:
    """One way to vary a program."""

    kind: Kind
    # Such as "transposed strides".
    label: str
    # It goes to another process, so it is a function of a module or a `partial` of one.
    apply: Callable[[Program], Program] = field(compare=False)


@dataclass(frozen=True)
class ProgramVariant:
    """A starting point with changes, and the seed of the values that it is called with."""

    start: Start
    changes: tuple[Change, ...]
    seed: int

    def program(self) -> Program:
        program = self.start.program()
        for change in self.changes:
            program = change.apply(program)
        return program


def number_type(dtype: str) -> type[int] | type[float] | type[complex]:
    return complex if "complex" in dtype else float if "float" in dtype else int
