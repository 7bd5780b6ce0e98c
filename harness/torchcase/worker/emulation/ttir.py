"""Parses TTIR, the typed intermediate code that Triton's front end makes of a kernel.

It is MLIR's text form, with one operation on each line:

    %4 = tt.load %3, %mask : tensor<8x!tt.ptr<f32>> loc(#loc7)
    %5 = arith.cmpf olt, %4, %zero : tensor<8xf32> loc(#loc8)

Each operation has a syntax of its own, but all put their values before their types. So this parser knows
no operation, and leaves keywords such as `olt` in the operation's `text`.
"""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass, field

_VALUE = r"%[\w.$#-]+"
_STRING = r'"(?:[^"\\]|\\.)*"'
_LOCATION = re.compile(rf" loc\((?:{_STRING}\((#\w+)\)|{_STRING}[:\d]*|(#\w+)|unknown)\)")
_OPERATION = re.compile(r'(?:(%[^=]*) = )?"?([a-z_]+(?:\.\w+)+)"?(.*)')
_TYPE = re.compile(r"(?:tensor<((?:\d+x)*))?(!tt\.ptr<)?(?<![a-wyzA-Z_.%#])(i\d+|bf16|f\d+\w*|!tt\.\w+)\b")
_ATTRIBUTES = re.compile(rf"{_STRING}|\{{[^{{}}]*\}}|{_VALUE}")


@dataclass(frozen=True)
class Type:
    """A scalar or a block of elements such as `f32`, or of pointers to them."""

    element: str
    shape: tuple[int, ...] = ()
    is_pointer: bool = False


@dataclass
class Block:
    """Operations that run in a row. The last one says where control goes."""

    label: str = ""
    parameters: tuple[str, ...] = ()
    operations: list[Operation] = field(default_factory=list)


@dataclass
class Operation:
    """One operation, such as `arith.addf` or `scf.for`."""

    name: str
    results: tuple[str, ...]
    # Every value that it names, in order. Those of a function or a loop include its own variables.
    operands: tuple[str, ...]
    # Every type that it names, in order.
    types: tuple[Type, ...]
    # All that follows its name.
    text: str
    location: str
    regions: list[list[Block]] = field(default_factory=list)

    def attribute(self, name: str) -> str:
        """Returns the value in `name = value`, or nothing."""
        found = re.search(rf'\b{name} = "?(array<[^>]*>|[\w-]+)', self.text)
        return found[1] if found else ""

    @property
    def keyword(self) -> str:
        """The first word, such as a comparison's predicate or a function's name."""
        return re.split(r"[ ,(]", re.sub(r"^(public|private) ", "", self.text))[0]

    def walk(self) -> Iterator[Operation]:
        """Yields this operation, and then all that lie in its regions."""
        yield self
        for block in (block for region in self.regions for block in region):
            for operation in block.operations:
                yield from operation.walk()


@dataclass(frozen=True)
class Module:
    """A kernel, and the functions that it calls and that were not inlined."""

    kernel: Operation
    functions: dict[str, Operation]
    locations: dict[str, str]

    def source_of(self, operation: Operation) -> tuple[str, int]:
        """Returns the file and the line of Python that an operation came from."""
        text = operation.location
        while alias := re.search(r"#\w+", text):
            text = self.locations.get(alias[0], "")
            if found := re.match(r'loc\("(.*)":(\d+):\d+\)', text):
                return found[1], int(found[2])
        return "", 0


def parse(text: str) -> Module:
    lines = [line.strip() for line in text.splitlines() if line.strip()]
    locations = dict(line.split(" = ", 1) for line in lines if line.startswith("#"))
    body = iter([line for line in lines if not line.startswith("#")][1:])
    functions = _region(body)[0][0].operations
    kernel = next(function for function in functions if function.text.startswith("public"))
    return Module(kernel, {function.keyword: function for function in functions}, locations)


def _region(lines: Iterator[str]) -> tuple[list[Block], str]:
    """Reads blocks up to the line that closes their region, and returns that line too."""
    blocks = [Block()]
    for line in lines:
        if line.startswith("}"):
            return blocks, line
        if line.startswith("^"):
            labelled = Block(re.split(r"[(:]", line)[0], tuple(re.findall(_VALUE, _LOCATION.sub("", line))))
            blocks = [*blocks, labelled] if blocks[0].operations else [labelled]
        else:
            blocks[-1].operations.append(_operation(line, lines))
    raise ValueError("a region is not closed")


def _operation(line: str, lines: Iterator[str]) -> Operation:
    regions = []
    while line.endswith("{"):
        blocks, closing = _region(lines)
        regions.append(blocks)
        line = line[:-1] + closing[1:]
    aliases = [first or second for first, second in _LOCATION.findall(line)]
    found = _OPERATION.match(_LOCATION.sub("", line))
    if found is None:
        raise ValueError(f"not an operation: {line}")
    text = found[3].strip()
    operands = tuple(re.findall(_VALUE, re.sub(_STRING, "", text)))
    types = tuple(
        Type(element, tuple(map(int, sizes.split("x")[:-1])), bool(pointer))
        for sizes, pointer, element in _TYPE.findall(_ATTRIBUTES.sub("", text).partition(":")[2])
    )
    return Operation(
        found[2], _results(found[1] or ""), operands, types, text, "".join(aliases[-1:]), regions
    )


def _results(text: str) -> tuple[str, ...]:
    """Spells out results. Those of `%sum:2` are used as `%sum#0` and `%sum#1`."""
    return tuple(
        f"{name}#{number}" if count else name
        for name, count in re.findall(rf"({_VALUE})(?::(\d+))?", text)
        for number in range(int(count or 1))
    )
